"""English number words up to 99."""

UNITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
TEENS = ("ten", "eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen")
TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")

NUMBER_WORD_VALUES = {word: value for value, word in enumerate(UNITS + TEENS)}
NUMBER_WORD_VALUES |= {word: 10 * tens for tens, word in enumerate(TENS, 2)}


def number_to_words(number: int) -> str:
    if number < 20:
        return (UNITS + TEENS)[number]
    tens, unit = divmod(number, 10)
    return TENS[tens - 2] + (f" {UNITS[unit]}" if unit else "")
