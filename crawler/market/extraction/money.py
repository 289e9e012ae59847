"""Amounts and currencies as shops write them, in any locale."""

import re
from decimal import Decimal

_CODES = frozenset(
    """AED AMD ARS AUD AZN BAM BDT BGN BHD BRL BYN CAD CHF CLP CNY COP CZK DKK DZD EGP EUR GBP GEL HKD HRK HUF IDR
    ILS INR IQD IRR ISK JOD JPY KES KGS KRW KWD KZT LKR MAD MDL MKD MXN MYR NGN NOK NZD OMR PEN PHP PKR PLN QAR RON
    RSD RUB SAR SEK SGD THB TND TRY TWD UAH USD UYU UZS VND XAF XOF ZAR""".split()  # noqa: SIM905
)
_WITH_THREE_DECIMALS = frozenset({"BHD", "JOD", "KWD", "OMR", "TND"})
# Where these are spent, nobody parts thousands with a point.
_WITH_DECIMAL_POINT = frozenset({"AUD", "CAD", "CHF", "GBP", "HKD", "INR", "MXN", "NZD", "SGD", "USD"})
_SIGNS = {
    "AED": "د.إ", "AMD": "֏", "AUD": "A$ AU$", "AZN": "₼", "BDT": "৳", "BGN": "лв", "BRL": "R$", "BYN": "б.р бел.руб",
    "CAD": "C$ CA$ CDN$", "CHF": "Fr. SFr.", "CZK": "Kč", "EUR": "€ euro euros eur", "GBP": "£", "GEL": "₾",
    "HKD": "HK$", "HRK": "kn", "HUF": "Ft", "IDR": "Rp Rp.", "ILS": "₪", "INR": "₹ र Rs Rs.", "IRR": "ریال تومان",
    "JPY": "円", "KRW": "₩ 원", "KWD": "KD", "KZT": "₸ тг тенге", "MXN": "MX$", "MYR": "RM", "NGN": "₦", "NZD": "NZ$",
    "PEN": "S/ S/.", "PHP": "₱", "PLN": "zł pln", "RON": "lei", "RUB": "₽ руб рублей рубля р. RUR",
    "SAR": "ر.س ريال", "SGD": "S$", "THB": "฿ บาท", "TRY": "₺ TL", "TWD": "NT$", "UAH": "₴ грн", "USD": "US$ U$S",
    "UZS": "сум", "VND": "₫ đ VNĐ", "CRC": "₡", "DOP": "RD$", "EGP": "ج.م جنيه", "GHS": "GH₵ ₵",
    "KES": "KSh", "MKD": "ден", "MNT": "₮", "PKR": "₨", "RSD": "din dinara дин",
}  # fmt: skip
_BY_SIGN = {sign.lower(): code for code, signs in _SIGNS.items() for sign in signs.split()}
_BY_SIGN["us $"] = "USD"
# Signs that several countries use. The shop's country or language decides, and otherwise the entry under "".
_SHARED = {
    "$": {"": "USD", "ar": "ARS", "au": "AUD", "ca": "CAD", "cl": "CLP", "co": "COP", "hk": "HKD", "mx": "MXN",
          "nz": "NZD", "sg": "SGD", "tw": "TWD", "uy": "UYU"},
    "kr": {"se": "SEK", "sv": "SEK", "no": "NOK", "nb": "NOK", "dk": "DKK", "da": "DKK", "is": "ISK"},
    "¥": {"": "JPY", "cn": "CNY", "zh": "CNY"},
    "元": {"": "CNY", "tw": "TWD", "hk": "HKD"},
    "руб": {"": "RUB", "by": "BYN"},
    "р.": {"": "RUB", "by": "BYN"},
}  # fmt: skip
_SHARED |= {"￥": _SHARED["¥"], "р": _SHARED["р."], "kr.": _SHARED["kr"], ":-": _SHARED["kr"], ",-": _SHARED["kr"]}

_LETTER = "A-Za-zÀ-ɏЀ-ӿḀ-ỿ"


def _sign_pattern(sign: str) -> str:
    before = f"(?<![{_LETTER}])" if re.match(f"[{_LETTER}]", sign) else ""
    after = f"(?![{_LETTER}])" if re.match(f"[{_LETTER}]", sign[-1]) else ""
    return f"{before}{re.escape(sign)}{after}"


_ALL_SIGNS = sorted({*_BY_SIGN, *_SHARED}, key=lambda sign: (-len(sign), sign))
SIGN = re.compile(
    f"(?<![{_LETTER}])(?:{'|'.join(sorted(_CODES))})(?![{_LETTER}])|(?i:{'|'.join(map(_sign_pattern, _ALL_SIGNS))})"
)
# Digits in groups of three (or of two, in India), or else in one run.
_WHOLE = r"\d{1,3}(?:(?:,\d\d){1,2},\d{3}|(?:[ .,'’，٬]\d{3}){1,4})(?!\d)|\d++"
# Cents in an element of their own are often a space away from the mark. Then they end the line, or a sign follows.
_DECIMALS = rf"[.,．٫]\d++| ?[.,] ?\d\d(?![\d%]|[.,]\d)(?= ?(?:\n|$|{SIGN.pattern}))"
NUMBER = re.compile(rf"(?<!\d)(?:{_WHOLE})(?:{_DECIMALS})?|(?<![\w.,/])\.\d\d(?!\d)")
_PLAIN_MARKS = str.maketrans("，٬．٫", ",,..", " '’")
_MAX_DIGITS = 12


def currency_code(text: object, places: tuple[str, ...] = ()) -> str | None:
    """The ISO 4217 code for a code or a sign in some text. `places` are the shop's country and language codes."""
    if not isinstance(text, str):
        return None
    found = SIGN.search(text)
    if found is None:
        code = text.strip().upper()
        return code if re.fullmatch("[A-Z]{3}", code) else None
    sign = found[0].lower()
    if choices := _SHARED.get(sign):
        return next((choices[place] for place in (*places, "") if place in choices), None)
    return _BY_SIGN.get(sign, found[0] if found[0] in _CODES else None)


def written_amount(number: str, currency: str | None = None) -> Decimal | None:
    """A match of `NUMBER`, written for people: 1.299 and 1,299 are both over a thousand. Zero is no price."""
    number = number.translate(_PLAIN_MARKS)
    *groups, last = re.split(r"[.,]", number)
    marks = re.findall(r"[.,]", number)
    is_group = len(last) == 3 and len(set(marks)) == 1 and len(groups[0]) <= 3 and groups[0] != "0"
    if not groups or (is_group and currency not in _WITH_THREE_DECIMALS):
        return _price("".join(groups) + last)
    return _price(f"{''.join(groups)}.{last}")


def data_amount(value: object, currency: str | None = None) -> Decimal | None:
    """A price in markup or JSON: a number, or text with one in it, or with a range, of which the low end counts."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return None
    if not isinstance(value, str):
        # Sums done in floating point leave tails such as 19.990000000000002.
        return _price(str(round(value, 6)))
    text = " ".join(value.split())
    found = NUMBER.search(text)
    if found is None or text.startswith("-") or "%" in text:
        return None
    if currency in _WITH_DECIMAL_POINT and re.fullmatch(r"[0-9]+\.[0-9]{3}", text):
        return _price(text)
    return written_amount(found[0], currency)


def _price(digits: str) -> Decimal | None:
    amount = Decimal(digits)
    if not amount.is_finite() or amount <= 0 or amount.adjusted() >= _MAX_DIGITS:
        return None
    cents = amount.quantize(Decimal("0.01"))
    return cents if cents == amount and "." in digits else amount
