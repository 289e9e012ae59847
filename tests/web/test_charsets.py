"""A page that declares no encoding is still read rightly."""

import pytest

from crawler.web import Response


@pytest.mark.parametrize(
    ("text", "codec"),
    [
        ("日本語のテキストです。価格は千円です。", "shift_jis"),
        ("こんにちは", "shift_jis"),
        ("日本語のテキストです。価格は千円です。", "euc-jp"),
        ("这是一个中文网页，价格很便宜", "gbk"),
        ("這是一個中文網頁，價格很便宜", "big5"),
        ("한국어 텍스트입니다", "euc-kr"),
        ("Цена товара со скидкой", "koi8-r"),
        ("Цена", "cp1251"),
        ("café", "cp1252"),
        ("日本語のテキストです。", "iso2022_jp"),
        ("Zboží je skladem, doručení zdarma při nákupu", "cp1250"),
        ("Produkt jest dostępny, wysyłka w ciągu dwóch dni. Możesz zwrócić towar.", "iso8859-2"),
        ("Αυτή είναι μια σελίδα προϊόντος", "cp1253"),
        ("זהו דף מוצר בעברית עם מחיר טוב", "cp1255"),
        ("هذه صفحة منتج باللغة العربية", "cp1256"),
        ("นี่คือหน้าสินค้าภาษาไทย", "cp874"),
    ],
)
def test_a_few_words_among_much_markup_are_enough(text, codec):
    body = f"<html>{'<div class=row></div>' * 20_000}<p>{text}</p>".encode(codec)
    assert Response("https://shop.test/", body=body).css("p::text").get() == text
