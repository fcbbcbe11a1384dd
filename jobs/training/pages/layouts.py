"""Random screens as HTML: panels of prose, tables, code, menus, forms, receipts and posters."""

from dataclasses import dataclass
from html import escape
from random import Random

from texts import FIXED_WIDTH, NUMBERS, RIGHT_TO_LEFT, SCRIPTS, PageTextSampler, generate_number

THEMES = (
    *(("#fff", "#000"), ("#fff", "#222"), ("#fff", "#000"), ("#fff", "#555"), ("#f4f4f4", "#111")) * 2,
    *(("#f3ecd8", "#332"), ("#1e1e1e", "#ddd"), ("#000", "#fff"), ("#002b36", "#93a1a1"), ("#276", "#fff")),
    *(("#245a9e", "#fff"), ("#e8eef8", "#235"), ("#fd4", "#000"), ("#300a24", "#eee")),
)
ACCENTS = ("#c33", "#27c", "#292", "#a5c", "#c70", "#888")
SHAPES = ("border-radius:50%", "border-radius:20%", "", "clip-path:polygon(0 0,100% 50%,0 100%)", "rotate:45deg")


@dataclass
class Panel:
    """Each `build_` method returns the HTML of one type of panel. Lengths are in ems."""

    random: Random
    texts: PageTextSampler
    script: str
    width: float
    height: float

    def _sample_label(self, max_word_count: int = 2) -> str:
        return escape(self.texts.sample_label(self.random, self.script, max_word_count))

    def _sample_number(self, pattern: str = "") -> str:
        return f"<bdi dir=ltr>{generate_number(self.random, pattern or self.random.choice(NUMBERS))}</bdi>"

    def _sample_monospace_style(self) -> str:
        return f"font-family:'{self.random.choice(FIXED_WIDTH.split(','))}'"

    def _build_icon(self) -> str:
        fill = self.random.choice(("border:.1em solid", f"background:{self.random.choice(ACCENTS)}"))
        shape = "" if "border" in fill else self.random.choice(SHAPES)
        return f'<i style="display:inline-block;width:.75em;height:.75em;margin:0 .5em;{fill};{shape}"></i>'

    def _build_paragraphs(self, count: int) -> str:
        choose, parts = self.random.choice, []
        for _ in range(count):
            if self.random.random() < 0.2:
                parts.append(
                    f'<h3 style="font-size:{choose((1, 1.2, 1.5, 2.2))}em;margin:.4em 0">{self._sample_label(4)}</h3>'
                )
            words = escape(self.texts.sample_prose(self.random, self.script)).split()
            marks = self.random.choices(("{}", "<b>{}</b>", "<i>{}</i>", "<u>{}</u>"), (90, 1, 2, 1), k=len(words))
            parts.append(f"<p>{' '.join(map(str.format, marks, words))}</p>")
        return "".join(parts)

    def build_prose(self) -> str:
        choose = self.random.choice
        style = (
            f"columns:{choose((14, 18, 26, 60))}em;column-gap:{choose((1, 1.5, 2.5))}em;height:100%;column-fill:auto;"
            f"column-rule:{choose((0, 0, 1))}px solid;text-align:{choose(('start', 'justify'))};"
            f"text-indent:{choose((0, 1))}em"
        )
        if self.script in ("Hani", "Jpan") and self.random.random() < 0.4:
            style = f"writing-mode:vertical-rl;height:100%;width:100%;line-height:{choose((1.5, 1.7, 2))}"
        return f'<div style="{style}">{self._build_paragraphs(1 + int(self.width * self.height / 250))}</div>'

    def build_table(self) -> str:
        choose = self.random.choice
        padding, text_probability = choose((0.4, 0.7, 1.2, 2)), choose((0.05, 0.2, 0.5, 1))
        count = max(int(self.width / (2.5 + 2 * padding + 3 * text_probability)), 2)
        patterns = [""] + ["" if self.random.random() < text_probability else choose(NUMBERS) for _ in range(count - 1)]
        rule = choose(("border:1px solid", "border:1px solid #8888", "border-bottom:1px solid #888", ""))
        cell = f"<td style='padding:{choose((0, 0.1, 0.3, 0.6))}em {padding}em;{rule};white-space:nowrap'>"
        rows = ["<tr style='font-weight:bold'>" + "".join(cell + self._sample_label(1)[:7] for _ in patterns)]
        stripe, filled = choose(("", "", "background:#8882")), choose((1, 1, 1, 0.8, 0.3))
        for row in range(int(self.height / choose((1.2, 1.2, 3)))):
            cells = (self._sample_number(pattern) if pattern else self._sample_label(1)[:12] for pattern in patterns)
            row_html = "".join(cell + text * (self.random.random() < filled) for text in cells)
            rows.append(f"<tr style='{stripe * (row % 2)}'>{row_html}")
        align = choose(("start", "center", "end"))
        return f"<table style='border-collapse:collapse;text-align:{align}'>{''.join(rows)}</table>"

    def build_code(self) -> str:
        choose, lines = self.random.choice, []
        numbered, colors = self.random.random() < 0.3, choose((("inherit",), ("inherit",) * 9 + ACCENTS))
        for line_number, line in enumerate(
            self.texts.sample_code(self.random, int(self.height / choose((1, 1, 1, 8)))), 1
        ):
            words = (f"<span style='color:{choose(colors)}'>{escape(word)}</span>" for word in line.split(" "))
            lines.append(f"{line_number:3}  " * numbered + " ".join(words))
        style = f"margin:0;white-space:pre-wrap;{self._sample_monospace_style()}"
        return f'<pre dir=ltr style="{style}">{chr(10).join(lines)}</pre>'

    def build_menu(self) -> str:
        choose = self.random.choice
        button = choose(("", "border:1px solid;border-radius:.3em", "background:#8884;border-radius:1em"))
        bar = "".join(
            f"<span style='display:inline-block;margin:.2em;padding:.2em .7em;{button}'>{self._sample_label()}</span>"
            for _ in range(self.random.randint(2, 9))
        )
        row = f"display:flex;padding:{choose((0.1, 0.3, 0.8, 2))}em 0;border-bottom:{choose((0, 1))}px solid #8886"
        icons, numbers = self.random.random() < 0.6, self.random.random() < 0.6
        return bar + "".join(
            f"<div style='{row}'>{self._build_icon() * icons}<span style='flex:1'>{self._sample_label(4)}</span>"
            f"{self._sample_number() * numbers}</div>"
            for _ in range(int(self.height / 1.5))
        )

    def build_form(self) -> str:
        choose, fields = self.random.choice, []
        blank, gap = choose(("border-bottom:1px solid",) * 2 + ("border:1px solid", "")), choose((0.2, 0.5, 1))
        typed, case = choose((self._sample_monospace_style(), "", "font-style:italic")), choose((str.upper, str))
        for _ in range(int(self.width * self.height / 30)):
            name = escape(case(self.texts.sample_label(self.random, self.script, 3)))
            if self.random.random() < 0.2:
                field = f"{self._build_icon()}{name}"
            else:
                value = choose(
                    (self._sample_number(), self._sample_number(), self._sample_label(3), self._sample_label(3), "")
                )
                style = f"display:inline-block;min-width:{choose((3, 6, 14))}em;padding:0 .4em;line-height:.95"
                field = f'{name}{choose((":", ":", ""))} <span style="{style};{blank};{typed}">{value}</span>'
            fields.append(f"<span style='display:inline-block;margin:{gap}em 1em {gap}em 0'>{field}</span>")
        return "".join(fields)

    def build_receipt(self) -> str:
        choose, rows = self.random.choice, []
        for _ in range(int(self.height / 1.2)):
            name, random_value = (
                escape(self.texts.sample_label(self.random, self.script, 3).upper()),
                self.random.random(),
            )
            if random_value < 0.1:
                rows.append(f"<hr style='border:0;border-top:.1em {choose(('dashed', 'dotted', 'double'))}'>")
            elif random_value < 0.25:
                rows.append(f"<center>{name} {self._sample_number()}</center>")
            else:
                cells = f"<span style='width:2.5em'>{self._sample_number('9')}</span><span style='flex:1'>{name}</span>"
                rows.append(
                    f"<div style='display:flex;gap:.5em'>{cells}{self._sample_number(choose(('9.99', '99.99')))}</div>"
                )
        font = self._sample_monospace_style() if self.script == "Latn" and self.random.random() < 0.7 else ""
        return f'<div style="max-width:{choose((20, 26))}em;margin:auto;{font}">{"".join(rows)}</div>'

    def build_poster(self) -> str:
        choose = self.random.choice
        return "".join(
            f"<center style='font-size:{choose((1, 1.5, 2, 3, 4))}em;font-weight:{choose((400, 700))};"
            f"margin:{choose((0, 0, 0.3, 1))}em 0'>{self._sample_label(3)}</center>"
            for _ in range(int(self.height / 3))
        )


PANEL_WEIGHTS = {
    Panel.build_prose: 24,
    Panel.build_table: 22,
    Panel.build_code: 13,
    Panel.build_menu: 10,
    Panel.build_form: 13,
    Panel.build_receipt: 7,
    Panel.build_poster: 11,
}


def _build_panel(random: Random, texts: PageTextSampler, width: float, height: float, zoom: float) -> str:
    choose, build_content = random.choice, random.choices(list(PANEL_WEIGHTS), list(PANEL_WEIGHTS.values()))[0]
    script = random.choices(list(SCRIPTS), [script.weight for script in SCRIPTS.values()])[0]
    size = round(zoom * (choose((11, 12, 13, 13, 14, 14, 15, 16, 16, 18)) + 2 * (script != "Latn")))
    background, foreground = choose(THEMES)
    style = (
        f"font:{choose((400,) * 7 + (700,))} {size}px/{choose((1.1, 1.2, 1.3, 1.4, 1.6)) + 0.2 * (script != 'Latn')} "
        f"'{choose(SCRIPTS[script].families.split(','))}';background:{background};color:{foreground};"
        f"padding:{choose((0.3, 1, 1, 2, 4))}em;width:{width}px;height:{height}px"
    )
    inside = build_content(Panel(random, texts, script, width / size, height / size))
    return f'<section dir={"rtl" if script in RIGHT_TO_LEFT else "ltr"} style="{style}">{inside}</section>'


def generate_screen(random: Random, texts: PageTextSampler, width: int, height: int) -> str:
    columns, rows = random.choice(((1, 1), (2, 1), (2, 1), (2, 2), (2, 2), (3, 1)))
    zoom = random.choice((1, 1, 1, 1.25, 1.5, 2))
    panels = (_build_panel(random, texts, width // columns, height // rows, zoom) for _ in range(columns * rows))
    style = "body{margin:0}p{margin:0 0 .5em}section{float:left;box-sizing:border-box;overflow:hidden}"
    return f"<!doctype html><style>{style}</style>{''.join(panels)}"
