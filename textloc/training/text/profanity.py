"""The words that the language model must never prefer to another reading."""

import re

# English stems that are profane in any compound, then whole words of English and of other languages.
_PROFANITY = re.compile(
    r".*(fuck|shit(s|ty|head|hole|ting)?$|cunt(?!horpe)|nigg(er|a)s?$|bitch|whore|ass(hole|hat)|arsehole|cocksuck|blowjob|faggot).*"
    r"|(ass|arse|bastard|bollock|boob|chink|cock|coon|crap|cum|dick|dickhead|dildo|dyke|fag|gook|jizz|kike|paki|piss"
    r"|porn|prick|pussy|pussies|retard|slut|spic|tit|titties|tranny|turd|twat|wank|wanker|wetback|pissed)(s|es|'s)?"
    r"|arschloch|ficken?|fotzen?|huren?|hurensohn|neger|schei(ss|ß)e?|schlampe|wichser"
    r"|connards?|connasse|couilles|enculés?|merde|nègres?|pédés?|putain|putes?|salopes?"
    r"|cabrón|coño|gilipollas|joder|maricón|mierda|pendejo|put[ao]s?|caralho|merda|porra|cazzo|stronzo|vaffanculo"
    r"|kurwa|chuj|бля(дь|ть)?|еба[тлн].*|пизд.*|ху[йяи]|сука|мудак"
)


def is_profanity(word: str) -> bool:
    """Return whether the lower-case `word` is an obscenity or a slur."""
    return bool(_PROFANITY.fullmatch(word))
