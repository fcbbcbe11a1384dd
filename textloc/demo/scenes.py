"""The demo scenes. They are deterministic and use no system font or image."""

from collections.abc import Iterator

import numpy as np

from textloc.demo.canvas import HEIGHT, WIDTH, Canvas, DemoScene


def render_scenes() -> Iterator[DemoScene]:
    return (
        render()
        for render in (
            _render_bakery,
            _render_car_park,
            _render_junction,
            _render_library,
            _render_market,
            _render_station,
            _render_hills,
        )
    )


def _render_bakery() -> DemoScene:
    canvas = _create_brick_wall("bakery")
    canvas.draw_panel((100, 70, 860, 640), "#17413c", 4)
    canvas.draw_rectangle((118, 86, 842, 196), None, 4, "#d9b45f", 3)
    canvas.draw_text(480, 141, "CORNER BAKERY", 72, "#f4dc9a")
    canvas.draw_gradient((130, 230, 610, 560), "#3a2417", "#c98a45")
    canvas.draw_text(370, 372, "Fresh bread daily", 50, "#fff7e6")
    canvas.draw_rectangle((130, 520, 610, 560), "#5b3620")
    for x in range(195, 600, 118):
        canvas.draw_ellipse(x, 492, 50, 30, "#e7b266")
        for offset_x in (-22, 0, 22):
            canvas.draw_polygon(
                [(x + offset_x - 8, 494), (x + offset_x + 3, 470), (x + offset_x + 9, 472), (x + offset_x - 2, 496)],
                "#f9e3b6",
            )
    canvas.draw_rectangle((645, 230, 830, 640), "#0f2e2a")
    canvas.draw_gradient((662, 250, 813, 520), "#2d1d14", "#a06c37")
    canvas.draw_panel((672, 365, 803, 423), "#fbf3df")
    canvas.draw_text(737, 394, "OPEN", 38, "#b3261e")
    canvas.draw_ellipse(668, 548, 8, 8, "#d9b45f")
    for stripe in range(14):
        color, top, bottom = ("#c8452f", "#f7eedb")[stripe % 2], 102 + 54 * stripe, 74 + 58 * stripe
        canvas.draw_ellipse(bottom + 29, 284, 29, 22, color)
        canvas.draw_polygon([(top, 208), (top + 54, 208), (bottom + 58, 284), (bottom, 284)], color)
    canvas.draw_gradient((0, 640, WIDTH, HEIGHT), "#7d7a76", "#a9a59e")
    return canvas.render_scene(yaw=0.12)


def _render_car_park() -> DemoScene:
    canvas = Canvas("car-park", "#d9d2c3", "#b5ad9c")
    canvas.draw_gradient((0, 480, WIDTH, HEIGHT), "#55585e", "#33363b")
    canvas.draw_panel((590, 70, 890, 280), "#fafafa", 14, "#c1272d")
    canvas.draw_text(740, 128, "NO PARKING", 41, "#c1272d")
    canvas.draw_text(740, 188, "Gate in use", 36, "#222222", bold=False)
    canvas.draw_text(740, 234, "day and night", 36, "#222222", bold=False)
    canvas.draw_ellipse(380, 655, 330, 28, "#00000070")
    for x in (120, 550):
        canvas.draw_rectangle((x, 540, x + 90, 662), "#141518", 18)
    canvas.draw_polygon([(205, 215), (555, 215), (640, 380), (120, 380)], "#1d5c9e")
    canvas.draw_polygon([(222, 235), (538, 235), (598, 360), (162, 360)], "#16222f")
    canvas.draw_polygon([(300, 235), (380, 235), (310, 360), (215, 360)], "#ffffff18")
    canvas.draw_rectangle((90, 368, 670, 590), "#2470bd", 52)
    canvas.draw_rectangle((84, 545, 676, 606), "#1a2c42", 24)
    for x in (110, 550):
        canvas.draw_rectangle((x, 410, x + 100, 462), "#d3302a", 16, "#7c1512", 3)
    canvas.draw_panel((234, 452, 526, 522), "#f6cf2f")
    canvas.draw_text(380, 487, "KT41 WZP", 52, "#151515")
    return canvas.render_scene(yaw=-0.06, rotation=1.5)


def _render_junction() -> DemoScene:
    canvas = _create_landscape("junction", "#3f86cf", "#e6f1f5", ("#9db9cc", "#6f9f7a", "#4d8545"))
    canvas.draw_polygon([(205, 500), (235, 500), (470, HEIGHT), (-160, HEIGHT)], "#4a4d53")
    for y, half in (520, 2), (570, 4), (645, 7):
        x = 220 - 0.3 * (y - 500)
        canvas.draw_polygon([(x - half, y), (x + half, y), (x, y + 8 * half), (x - 3 * half, y + 8 * half)], "#f2f0e6")
    for x in (470, 760):
        canvas.draw_rectangle((x, 400, x + 16, 690), "#8b9096")
    canvas.draw_panel((370, 110, 880, 450), "#0b6b45", 22, "#ffffff")
    for y, destination, miles in (190, "Harbour", "3"), (280, "Old Town", "12"), (370, "Airport", "27"):
        canvas.draw_text(555, y, destination, 62, "#ffffff")
        canvas.draw_text(795, y, miles, 62, "#ffd84d")
    return canvas.render_scene(yaw=-0.16)


def _render_library() -> DemoScene:
    canvas = Canvas("library", "#2a1a10", "#4a2e1b")
    left = 70
    for width, top, color, text_color, title in (
        (135, 90, "#8f2430", "#f3dca4", "World Atlas"),
        (105, 150, "#e8dcc0", "#3a2a1c", "Short Stories"),
        (150, 60, "#1f4e6b", "#ffffff", "Astronomy"),
        (110, 130, "#d98e2b", "#2a1a10", "Garden Birds"),
        (140, 100, "#2e5d43", "#f3dca4", "Dictionary"),
        (125, 170, "#43365e", "#ffffff", "Poems"),
    ):
        canvas.draw_panel((left, top, left + width, 620), color, 7)
        canvas.draw_rectangle((left + 8, top, left + 20, 620), "#ffffff1c")
        for y in top + 26, 586:
            canvas.draw_rectangle((left, y, left + width, y + 5), "#d9b45f")
        canvas.draw_text(left + width / 2, (top + 620) / 2, title, round(0.46 * width), text_color, angle=90)
        left += width + 10
    canvas.draw_gradient((0, 620, WIDTH, HEIGHT), "#a9713f", "#6b4424")
    return canvas.render_scene(yaw=0.05)


def _render_market() -> DemoScene:
    canvas = Canvas("market", "#24401f", "#182a15")
    canvas.draw_gradient((0, 0, WIDTH, 190), "#efe3c8", "#dccaa3")
    canvas.draw_text(480, 105, "Harbour Market", 84, "#27502b")
    stalls = ("Apples", "1.80", 2, -9), ("Lemons", "2.40", 52, 6), ("Oranges", "3.25", 28, -5)
    for stall, (fruit, price, hue, angle) in enumerate(stalls):
        left = 320 * stall
        for row in range(6):
            for column in range(5):
                x, y = canvas.random.normal((left + 44 + 58 * column, 245 + 48 * row), 5)
                hue_offset = canvas.random.integers(-4, 5)
                canvas.draw_ellipse(x + 2, y + 5, 35, 33, "#00000060")
                canvas.draw_ellipse(x, y, 33, 31, f"hsl({(hue + hue_offset) % 360}, 85%, {50 + hue_offset}%)")
                canvas.draw_ellipse(x - 10, y - 11, 11, 8, "#ffffff48")
        for plank in range(3):
            canvas.draw_gradient((left + 4, 500 + 75 * plank, left + 316, 570 + 75 * plank), "#c79a5e", "#a87a42")
        canvas.draw_rotated_panel(left + 160, 555, 240, 160, "#23272a", angle)
        sine = np.sin(np.radians(angle))
        canvas.draw_text(left + 160 + 34 * sine, 521, fruit, 48, "#ffffff", angle=angle)
        canvas.draw_text(left + 160 - 36 * sine, 591, price, 54, "#ffe08a", angle=angle)
    return canvas.render_scene()


def _render_station() -> DemoScene:
    canvas = Canvas("station", "#131c33", "#465a80")
    for x in range(-40, WIDTH, 210):
        canvas.draw_polygon([(x, 0), (x + 22, 0), (x + 122, 470), (x + 108, 470)], "#0c122255")
    canvas.draw_rectangle((-40, 455, 800, 650), "#c9ced6", 70)
    canvas.draw_rectangle((0, 590, 780, 612), "#c1272d")
    for x in range(20, 680, 170):
        canvas.draw_rectangle((x, 490, x + 130, 568), "#ffe2a0", 14, "#2a3040")
    canvas.draw_gradient((0, 640, WIDTH, HEIGHT), "#6d7078", "#3f4148")
    canvas.draw_rectangle((0, 650, WIDTH, 662), "#f2c230")
    for x in (210, 740):
        canvas.draw_rectangle((x, 0, x + 10, 90), "#0a0d16")
    canvas.draw_panel((130, 70, 830, 410), "#0a0b0e", 14, "#39404f")
    canvas.draw_text(480, 130, "Departures", 56, "#ffffff")
    trains = ("09:15", "Airport", "On time"), ("09:32", "Old Town", "Delayed"), ("09:48", "Harbour", "On time")
    for row, cells in enumerate(trains):
        for x, cell in zip((235, 460, 700), cells, strict=True):
            canvas.draw_text(x, 215 + 68 * row, cell, 43, "#ff6b57" if cell == "Delayed" else "#ffb62e")
    return canvas.render_scene(yaw=0.1, rotation=-1)


def _render_hills() -> DemoScene:
    """Render a scene without text."""
    return _create_landscape("hills", "#4b4f93", "#ffc98a", ("#b07f9b", "#6e5a86", "#38365c")).render_scene()


def _create_brick_wall(name: str) -> Canvas:
    canvas = Canvas(name, "#cbbca8", "#b3a48f")
    for row, y in enumerate(range(0, HEIGHT, 28)):
        for x in range(-36 * (row % 2), WIDTH, 72):
            canvas.draw_rectangle((x, y, x + 68, y + 24), f"hsl(14, 48%, {canvas.random.integers(36, 47)}%)", 2)
    return canvas


def _create_landscape(name: str, sky: str, horizon: str, ridges: tuple[str, ...]) -> Canvas:
    canvas = Canvas(name, sky, horizon)
    canvas.draw_gradient((0, 0, WIDTH, 460), sky, horizon)
    for radius in range(130, 40, -12):
        canvas.draw_ellipse(190, 250, radius, radius, "#fff6d818")
    canvas.draw_ellipse(190, 250, 42, 42, "#fff9e6")
    x, frequencies = np.linspace(0, WIDTH, 97), np.array([1, 2.3, 5.1])
    for ridge_index, color in enumerate(ridges):
        waves = np.sin(np.outer(x / 190, frequencies) + canvas.random.uniform(0, 6, 3)) @ (1 / frequencies)
        skyline = 380 + 52 * ridge_index + (34 - 13 * ridge_index) * waves
        canvas.draw_polygon([*zip(x, skyline, strict=True), (WIDTH, HEIGHT), (0, HEIGHT)], color)
    return canvas
