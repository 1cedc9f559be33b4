def my_function(number: int) -> int:
    """Doubles a number. NULL gives NULL, unless the annotation is `int | None`."""
    return number * 2
