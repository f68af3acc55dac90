"""The English vocabulary that indicates whether a number in a sentence is a time of day."""

import re

from .numbers import NUMBER_WORD_VALUES
from .time_parsing import DAY_PATTERN

NUMBER_PATTERN = rf"(?:[0-9]+|{'|'.join(NUMBER_WORD_VALUES)})"
_MONTH = r"(?:january|february|march|april|may|june|july|august|september|october|november|december)"
_MONTH_ABBREVIATION = r"(?:jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec)"
_TIME_ZONE = r"(?:eastern|central|mountain|pacific|atlantic|greenwich|local|zulu|utc|gmt|bst|ce?s?t|[ecmp][sd]?t)"
_STRONG_PREPOSITION = r"(?:at|by|after|before|until|['’]?till?)"
_ADVERB = r"(?:around|about|approximately|roughly|exactly)"
_FINITE_VERB = r"is|are|was|were|will|would|can|could|should|has|have|does|did|works|sounds|suits"


def compile_prefix(pattern: str) -> re.Pattern[str]:
    """Compile `pattern` to search for the words that directly precede an expression."""
    return re.compile(rf"(?<![\w'’])(?:{pattern})\s+$", re.VERBOSE | re.IGNORECASE)


def compile_suffix(pattern: str) -> re.Pattern[str]:
    """Compile `pattern` to match the words that directly follow an expression."""
    return re.compile(rf"\s*(?:{pattern})(?!\w)", re.VERBOSE | re.IGNORECASE)


def compile_words(pattern: str) -> re.Pattern[str]:
    """Compile `pattern` to search for whole words."""
    return re.compile(rf"\b(?:{pattern})\b", re.VERBOSE | re.IGNORECASE)


# Left context.
STRONG_CUE = compile_prefix(
    rf"""{_STRONG_PREPOSITION}(?:\s+{_ADVERB})? | (?:earlier|later)\s+than
    | (?:alarm|reminder|appointment|(?:re)?schedule\w*)(?:\s+\w+){{0,2}}\s+for | alarm\s+to"""
)
WEAK_CUE = compile_prefix(_ADVERB)
AT_CUE = compile_prefix(rf"at(?:\s+{_ADVERB})?")
UNTIL_CUE = compile_prefix(r"until|['’]?till?")
PROPOSAL_CUE = compile_prefix(
    r"(?:how|what)\s+about | make\s+(?:it|that) | it['’]?s | (?:it|time)\s+is | say | try | prefer | do | maybe"
)
LINKING_WORD = compile_prefix(
    rf"""is|be|for|from|between|since|to|and|or|than|the|a|not|like|want|need|take|book|{DAY_PATTERN}|tonight
    | (?:leav|arriv|depart)(?:es?|s|ing)?"""
)
DETERMINER = compile_prefix(r"the|an?|my|your|our|his|her|their|this|that")
# The number after a month or a label is a date or an identifier.
LABEL = compile_prefix(
    rf"""{_MONTH}|{_MONTH_ABBREVIATION}\.?|room|gate|platform|terminal|seat|row|floor|level|number|route|line|channel
    | page|chapter|apartment|flat|suite|unit|extension|(?:party|group)\s+of"""
)
DURATION_CUE = compile_prefix(
    rf"""(?:in|within|under|over|takes?|took|lasts?|lasted|runs?|ran|(?:delayed|late|early|off|ahead|behind)\s+by)
    (?:\s+(?:for|{_ADVERB})){{0,2}}"""
)

# Right context. An unmarked time must end its phrase, which excludes `at 1200 Main Street` and `at 1200 a month`.
PHRASE_END = re.compile(
    rf"""\s*(?: $ | [.;!?)"”] | ,(?!\s*{NUMBER_PATTERN}\b(?!:))
    | (?: on|and|or|for|from|to|please|if|so|but|sharp|at|i|we|you|then|instead|with|because|when|thanks?|okay|ok
        | tonight|next|this|every|can|{_FINITE_VERB}|{DAY_PATTERN}|{_TIME_ZONE}|train|bus|flight|ferry )\b
      (?!\s+[ap]\.?\s?m\b) )""",
    re.VERBOSE | re.IGNORECASE,
)
DURATION_SUFFIX = compile_suffix(r"long|left|remaining|of|per|each|ago|into|in\s+length|min(?:ute)?s?|sec(?:ond)?s?")
# Capitalized words that continue the sentence after `p.m.`.
TIME_QUALIFIER = compile_suffix(
    rf"{DAY_PATTERN}|{_MONTH}(?!\s+(?:I|we)\b)|{_MONTH_ABBREVIATION}|{_TIME_ZONE}|(?:(?-i:[A-Z])\w+\s+){{1,3}}time"
)
# Function words, interjections, imperatives, and a subject before its verb.
SENTENCE_OPENER = compile_suffix(
    rf"""i|we|you|he|she|it|they|there|this|that|these|those|the|an?|my|our|your|his|her|their|any\w*|some\w*|all
    | what|when|where|which|who|why|how|{_FINITE_VERB}|do|may|shall|must|\w+n['’]t|and|but|or|so|if|then|also|just
    | otherwise|however|after|before|at|on|in|for|from|to|not|no|yes|yeah|ok(?:ay)?|oh|well|sorry|please|thanks?|bye
    | goodbye|great|good|actually|maybe|perhaps|let|make|need|book|see|call
    | \w+\s+(?:{_FINITE_VERB}|the|an?|me|us|it|them|my|your|you)"""
)

# Words anywhere in the clause.
DAY_WORD = compile_words(rf"{DAY_PATTERN}|tonight|{_MONTH}|[0-9]+(?:st|nd|rd|th)")
PM_WORD = compile_words(r"afternoon|evening|night|tonight")
_SCHEDULE_VERB = r"""(?:leav|arriv)(?:es?|ing)(?!\s+(?:it|them|that)\b) | (?:depart|land|meet|remind|return)(?:s|ing)?
    | arrived|wak(?:e|es|ing)|woke|(?:re)?schedul\w+|(?:pick|drop)\w*(?:\s+\w+){0,2}\s+(?:up|off)|comes?
    | see\s+(?:you|him|her|them)|(?:be|get|getting)\s+(?:me\s+|us\s+)?(?:there|here|home|back|up|off|ready)
    | check\s?(?:in|out)"""
_SCHEDULE_NOUN = rf"""departure|arrival|pickup|train|bus|flight|plane|ferry|taxi|cab|appointment|reservation|booking
    | table\s+for\s+\w+|briefing|interview|class|lesson|lecture|session|shift|concert|movie|film|show|party|kick\s?off
    | breakfast|brunch|lunch|dinner|supper|alarm|reminder|bed|{DAY_PATTERN}|tonight|morning|afternoon|evening"""
SCHEDULE_WORD = compile_words(f"{_SCHEDULE_VERB}|{_SCHEDULE_NOUN}")
SCHEDULE_VERB = compile_words(_SCHEDULE_VERB)
# A noun is strong evidence only if the preposition attaches to it: `the bus is at`, not `the bus holds about`.
SCHEDULE_NOUN_CUE = compile_prefix(
    rf"""(?:{_SCHEDULE_NOUN}) (?:['’]s|\s+(?:is|was|left|starts|begins|ends|finishes))?
    \s+(?:(?:at|until|till|before|after)(?:\s+{_ADVERB})?|by)
    | (?:alarm|reminder|appointment)(?:\s+\w+){{0,2}}\s+(?:for|to)"""
)
DAY_SUFFIX = compile_suffix(rf"(?:on\s+|next\s+|this\s+)?{DAY_PATTERN}|sharp|{_TIME_ZONE}")
# These verbs also take prices and quantities, as in `the plan starts at nine fifty`.
EVENT_VERB = compile_words(
    r"""starts|(?:let['’]?s|i|we|you|to|will|ll)\s+start|(?:begin|open|close|end)s?|finish(?:es)?|report|book|reserve
    | free|available|eat|go|work|talk|left|game"""
)
QUANTITY_WORD = compile_words(
    r"""pric\w+|costs?|fares?|fees?|rates?|rated|rent|salary|budget|limit|capped|valued?|worth|pay|paid|bought|buy
    | sells?|sold|bid\w*|quoted?|shares?|stocks?
    | index|balance|total|revenue|sales|margin|dollars?|pounds?|euros?|bucks|cents?|percent
    | (?:in|de)creas\w+|reduc\w+|rais\w+|lower\w*|cut|rose|fell|grew|odds|bet|scored?|points?
    | weigh\w*|oven|bak\w+|roast|temperature|thermostat|degrees|speed|altitude|feet|met(?:er|re)s|miles|pressure|dose
    | room|suite|apartment|address|office\s+is|located|lives?|street|avenue|road|drive|lane|boulevard|extension|code
    | page|version|engine"""
)
# The topics whose scores, ratios, citations and playback positions have the format of a time.
COLON_NUMBER_WORD = compile_words(
    r"""scor\w+|won|wins?|lost|beat|lead|led|tied|odds|ratio|scale|aspect|verses?|chapter|psalms?|laps?|pace|record
    | marathon|duration|runtime|timer|stopwatch|timestamp|mark|song|track|video|clip|recording|podcast|paus\w+|skip
    | rewind|forward"""
)
HEADCOUNT_WORD = compile_words(r"tables?|rooms?|seats?|tickets?|book\w*|reserv\w+|taxi|cab|breakfast|lunch|dinner")
PAST_TENSE_WORD = compile_words(r"was|were|had|did|left|came|met|began|built|born|\w{3,}ed|year|century")
STATION_WORD = compile_words(r"station|channel|news|music|sports|talk|hear")
RADIO_WORD = compile_words(r"radio|tun(?:e|ed|ing)|listen\w*|dial|frequency|khz|fm|broadcast\w*|airs?")
