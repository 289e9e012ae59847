import re

import pytest

from crawler import UsageError
from crawler.market import read_ids, read_phrases, split_ids

LINK = re.compile(r"shop\.test/item/(?P<id>\d+)")


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        path = tmp_path / "list.csv"
        path.write_bytes(text.encode(encoding))
        return str(path)

    return save


@pytest.mark.parametrize(
    "text",
    [
        "name,id,price\nЧайник,1280469586,5\nСтол,824935779,7\nИтого,,12\n",
        "name,id\nЧайник,1280469586\nСтол,824935779\nTotal,2105405365\n",
        "brand,id\nShell,1280469586\nTotal,824935779\n",
        "1 280 469 586\n824935779\n1280469586",
        "# watched\r\n\r\n 1280469586  # a laptop\r\n824935779\r\n",
        "1280469586, 824935779",
        "1280469586 824935779",
        "Мои товары\n\nАртикул\n1280469586\n824935779\n",
        "sep=;\nЦена;Артикул;Название\n500;1280469586;Чайник, белый\n;;\n70000;824935779;Стол\n",
        'name,id\n"Чайник; 1,7 л",1280469586\nСтол,824935779\n',
        "Чайник\t1280469586\nСтол\t824935779\n",
        "1 280 469 586\n824\u00a0935\u00a0779\n",
        "1,280,469,586\n824,935,779\n",
        "1280469586,00\n824935779,00\n",
        '="1280469586"\n\'824935779\n',
        "500,https://shop.test/item/1280469586?size=1\n700,shop.test/item/824935779\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1251"])
def test_ids_are_read_however_the_list_was_saved(saved, text, encoding):
    assert list(read_ids(saved(text, encoding), LINK)) == [1280469586, 824935779]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id\n", "no product ids"),
        ("1280469586\n\n82493x779\n", "line 3: '82493x779'"),
        ("name,id\nЧайник,1280469586\nСтол,\n", "line 3: the id is missing"),
        ("12804x9586\n824935779\n", "line 1"),
        ("id\n1.28047E+09\n", "line 2: a spreadsheet has rounded"),
        ("1280469586;500\n824935779;700\n", "columns 1 and 2"),
        ("https://ann:secret@other.test/item/1\n", "'https://other.test/item/1' is neither"),
    ],
)
def test_a_doubtful_list_is_refused_with_the_place(saved, text, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        read_ids(saved(text), LINK)


def test_an_argument_mixes_ids_and_urls():
    found = split_ids("11, https://shop.test/item/22?a=1,2,https://shop.test/item/33;44", LINK)
    assert found == {11: None, 22: "/item/22", 33: "/item/33", 44: None}


def test_phrases_keep_their_commas_and_lose_a_spreadsheets_quotes(saved):
    path = saved('Запрос\r\n"чайник 1,7 л"\r\n\r\n# later\r\n"монитор 27"""\r\nстол, белый\r\n', "cp1251")
    assert read_phrases(path) == ["чайник 1,7 л", 'монитор 27"', "стол, белый"]


def test_phrases_may_be_a_column_of_a_table(tmp_path):
    (path := tmp_path / "list.csv").write_text('Owner;Query\nann;blue kettle\nbob;"mug; large"\n')
    assert read_phrases(str(path)) == ["blue kettle", "mug; large"]
