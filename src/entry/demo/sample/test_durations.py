import unittest

from durations import parse


class ParseTest(unittest.TestCase):
    def test_seconds(self) -> None:
        self.assertEqual(parse("45s"), 45)

    def test_hours(self) -> None:
        self.assertEqual(parse("2h"), 7200)

    def test_unknown_unit(self) -> None:
        with self.assertRaises(ValueError):
            parse("3d")
