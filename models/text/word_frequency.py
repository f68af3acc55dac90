"""English word frequencies, which distinguish the common word `price` from the town Price."""

from functools import lru_cache

from wordfreq import freq_to_zipf, get_frequency_dict, zipf_frequency

# From this Zipf frequency on, recognisers know a word well and spell it correctly.
FAMILIAR_WORD_ZIPF = 3.2
# A word with at least this Zipf frequency is treated as a common word rather than as a name.
COMMON_WORD_ZIPF = 4.5
# A word with at least this Zipf frequency is treated as a function word, such as `to` or `the`.
FUNCTION_WORD_ZIPF = 6.0


@lru_cache(maxsize=1 << 16)
def get_zipf_frequency(word: str) -> float:
    """Return the Zipf frequency of `word`: 3 is once per million words, 6 once per thousand, 0 out of vocabulary."""
    if word.isascii() and word.isalpha():
        # wordfreq's tokenizer would return this word as it is, and takes most of the time.
        frequency = get_frequency_dict("en", "best").get(word.lower())
        return round(float(freq_to_zipf(frequency)), 2) if frequency else 0.0
    return zipf_frequency(word, "en")
