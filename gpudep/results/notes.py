"""The `note` column. Notes are for people: no code reads them."""

import numpy as np

NOT_TESTABLE = "not testable"
CONSTANT_STATISTIC = f"{NOT_TESTABLE}: no permutation can change the statistic"
TOO_MANY_ARRANGEMENTS = "too many arrangements to enumerate; use the method 'auto'"


def repeat_text(text: str, shape: int | tuple[int, ...]) -> np.ndarray:
    """Unlike `np.full`, this repeats one object, which is far faster to make and to convert."""
    texts = np.empty(shape, object)
    texts.fill(text)
    return texts


def make_blank_notes(count: int) -> np.ndarray:
    return repeat_text("", count)


def add_note(notes: np.ndarray, where: np.ndarray, text: str) -> None:
    notes[where] = [f"{note}; {text}" if note else text for note in notes[where]]
