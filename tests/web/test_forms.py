"""What a form sends. Each body here is the one that Chromium sends for the same markup."""

import pytest

from crawler import FormRequest, Response

URL = "https://shop.test/"
FORM = "<form method=post>"

CASES = [
    (f"<div>{FORM}<input name=q value=tea></div><input type=hidden name=token value=t1></form>", "q=tea&token=t1"),
    (f"<div>{FORM}<input name=a></div><input name=b></form><input name=c>", "a=&b="),
    (f"<p><b>{FORM}</b></p><select name=a><option>1</select><textarea name=b></textarea>", "a=1&b="),
    (f"<table>{FORM}<tr><td><input name=a></td></tr></table><input name=b></form><input name=c>", "a=&b="),
    (f"<table>{FORM}<tr><td><input name=a></td></tr></form><tr><td><input name=b></table>", "a="),
    (f"{FORM}<div></form><input name=a></div><input name=b>", "a="),
    (f"{FORM}<input name=a><form><input name=b></form><input name=c></form>", "a=&b="),
    (f"<div>{FORM}</div><!-- </form> --><script>'</form>'</script><p title='</form>'><input name=a>", "a="),
    (f"<div>{FORM}</div><template><form></form><input name=a></template><INPUT/name=b>", "b="),
    ("<input form=f name=a><form id=f method=post><input form=g name=b><input form='' name=c></form>", "a="),
    (f"{FORM}<input name=a><input type=image>", "a=&x=0&y=0"),
    (f"{FORM}<input type=image name=go><input type=submit name=b>", "go.x=0&go.y=0"),
    (f"{FORM}<input type=reset name=a><input type=submit name=b><button name=c>", "b=Submit"),
    (f"{FORM}<fieldset disabled><legend><input name=a></legend><input name=b></fieldset>", "a="),
    (f"{FORM}<input type=radio name=a value=1 checked><input type=radio name=a value=2 checked>", "a=2"),
    (f"{FORM}<select name=a><optgroup disabled><option>1</optgroup><option> 2\n&nbsp;</select>", "a=2+%C2%A0"),
    (f"{FORM}<select name=a size=3><option>1</select><select name=b multiple><option>1</select>", ""),
    (f"{FORM}<input name=a value='1\n2'><input type=hidden name=b value='1\n2'>", "a=12&b=1%0D%0A2"),
    (f"{FORM}<input type=email name=a value=' b@c '><input type=number name=b value=1,5>", "a=b%40c&b="),
    (
        f"{FORM}<input type=date name=a value=today><input type=file name=b value=c><input type=color name=c>",
        "a=&b=&c=%23000000",
    ),
    (f"{FORM}<input type=range name=a><input type=range name=b min=1 max=4 step=2 value=9>", "a=50&b=3"),
    (f"{FORM}<input type=hidden name=_charset_><p dir=rtl><input name=a dirname=d>", "_charset_=UTF-8&a=&d=rtl"),
    ("<form method=post enctype=text/plain><input name=a value='1 &'>", "a=1 &\r\n"),
]


@pytest.mark.parametrize(("html", "body"), CASES)
def test_a_form_sends_what_a_browser_would(html, body):
    assert FormRequest.from_response(Response(URL, body=html)).body.decode() == body


def test_a_form_is_found_by_a_control_that_lies_outside_it():
    response = Response(URL, body=f"<form></form><div>{FORM}<input name=a></div><input name=b><input name=c></form>")
    response.css("[name=b]").drop()
    assert FormRequest.from_response(response, formcss="[name=c]").body == b"a=&c="


def test_an_empty_attribute_of_the_button_overrides_the_forms():
    response = Response(URL, body="<form action=/other method=post><button formaction=''>")
    assert FormRequest.from_response(response).url == URL
