"""The words by which shops mark the parts of a product's page: in class names, and in the main languages."""

import re


def _names(pattern: str) -> re.Pattern[str]:
    """Matches whole words in `Element.names`, where `productCard__old-price` is `product card old price`."""
    return re.compile(rf"\b(?:{pattern})\b")


def _phrases(pattern: str) -> re.Pattern[str]:
    """Matches in any letter case, and not from the middle of a word of an alphabet that has spaces."""
    return re.compile(rf"(?<![a-zà-ɏа-я])(?:{pattern})", re.IGNORECASE)


# Class names and ids.

PRICE_NAME = re.compile(r"price|pricing|preis|prix|precio|prezzo|preco|prijs|\b(?:pris|cena|fiyat|cost|money)\b")
CURRENT_NAME = _names(
    "(?:current|final|sales?|special|now|new|our|actual|offer|deal|selling|sell|main|reduced|discounted|promo)"
    "(?:price)?|price(?:new|now)|ins"
)
OLD_NAME = _names(
    "(?:old|was|compare|strike|strikethrough|striked|crossed|through|previous|prev|before|original|orig|"
    "rrp|msrp|uvp|pvp|former|barre|streich)(?:price|preis)?|price(?:old|was)|list ?price|price list price"
)
# The price to pay when it stands alone, and the old one beside a lower.
REGULAR_NAME = _names("regular|standard|normal|retail")
NOT_THE_PRICE_NAME = _names(
    "shipping|delivery|postage|saving|savings|save|saved|economy|instal+ments?|monthly|financing|finance|credit|"
    "klarna|afterpay|affirm|per ?unit|unit ?price|price unit|ppu|grundpreis|warranty|insurance|protection|coupon|"
    "bonus|cashback|loyalty|deposit|ecotax|subtotal|tier|addon|filter|filters|facet|members?|club|converted"
)
NET_NAME = _names("excluding|excl|ex ?(?:vat|tax)|without tax|netto")
OTHER_PRODUCTS_NAME = _names(
    r"related\w*|recommend\w*|recs?|reco|similar\w*|up ?sells?|cross ?sell\w*|also|recently|viewed|sponsored|"
    r"accessories|suggest\w*|bought|bestsellers?|alternatives?|comparison|mini ?cart|cart drawer"
)
SURROUND_NAME = _names("footer|nav|navbar|navigation|menu|megamenu|cookies?|newsletter|reviews|comments|modal|popup")
# A part of the product's own box, which a word above does not make less so.
BUY_BOX_NAME = _names("price|(?:product|card|buy|box|form|panel|info|details?) footer")
TILE_NAME = _names("card|tile|item|teaser|product|thumb|slide|li|article")
HIDING_CLASS = re.compile(r"(?<!\S)(?:(?:[a-z]{1,3}-|\S+--)?(?<!xs-)(?<!sm-)(?:hidden|hide)|d-none|invisible)(?!\S)")
CENTS_NAME = _names("sup|cents?|decimals?|fraction|pence|kop|superscript")
TITLE_NAME = _names("(?:product|item|goods|pdp) ?(?:title|name)")
STOCK_NAME = re.compile(r"stock|availab|sold ?out|inventory")
VARIANT_NAME = _names(r"swatch\w*|sizes|(?:size|colou?r|variant|option) (?:list|item|picker|select\w*|option|button)s?")
BADGE_NAME = _names("badge|sticker|ribbon|flag")
CHOSEN_NAME = _names("selected|active|checked|current")
BRAND_NAME = _names("brand|vendor|manufacturer")
IMAGE_NAME = _names("gallery|zoom|(?:main|product|primary|landing|hero) ?(?:image|img|photo|media|picture)s?")
QUANTITY_FIELD = re.compile(r"qty|quantit|cantidad|menge|anzahl", re.IGNORECASE)
BUY_NAME = _names("add ?(?:to|2) ?(?:cart|basket|bag|trolley)|buy ?(?:now|button|btn)|btn buy|add cart")

# What the reader sees.

BUY = _phrases(
    r"add to (?:my |shopping )?(?:cart|basket|bag|trolley|order)|buy(?: it)?(?: now)?$|order now|pre-?order|"
    r"in den (?:warenkorb|einkaufswagen)|(?:jetzt )?kaufen$|ajouter au panier|acheter|"
    r"(?:añadir|agregar) a(?:l| la) (?:carr|cesta|bolsa)|comprar|aggiungi al carrello|acquista|"
    r"adicionar ao (?:carrinho|cesto)|in (?:de )?winkel(?:wagen|mand)|bestellen$|do koszyka|do košík|koupit|kupi|"
    r"kosárba|adaug[aă] [iî]n co[sș]|sepete ekle|lägg i (?:varukorg|kundvagn)|köp|læg i kurv|legg i handle|kjøp|"
    r"ostoskoriin|ostukorvi|į krepšelį|στο καλάθι|в корзину|купить|купити|до кошика|в кошик|купи|"
    r"カートに|かごに|購入|加入购物车|購物車|立即购买|立即購買|장바구니|구매하기|thêm vào giỏ|mua ngay|beli"
)
SOLD_OUT = _phrases(
    r"out[ -]of[ -]stock|sold[ -]?out|(?:currently|temporarily) (?:unavailable|not available)|no longer available|"
    r"^(?:unavailable|not available|discontinued|sold)\W*$|not in stock|(?<!\d)0 in stock|"
    r"(?:notify|email) me when (?:available|back)|"
    r"nicht (?:mehr )?(?:verfügbar|lieferbar|vorrätig|auf lager)|ausverkauft|indisponible|rupture de stock|épuisé|"
    r"n'est plus disponible|agotado|no disponible|sin stock|non disponibile|esaurito|esgotado|indisponível|"
    r"uitverkocht|niet (?:op voorraad|leverbaar)|niedostępny|brak w magazynie|vyprodáno|není skladem|vypredané|"
    r"nedostupn|elfogyott|stoc epuizat|tükendi|stokta yok|slutsåld|slut i lager|udsolgt|utsolgt|loppuunmyyty|"
    r"нет в наличии|нет на складе|распродан|снят с (?:продажи|производства)|товар закончился|немає в наявності|"
    r"在庫切れ|在庫なし|売り切れ|品切れ|缺货|缺貨|售罄|已售完|품절|hết hàng"
)
IN_STOCK = _phrases(
    r"in[ -]stock|^available\b|auf lager|(?:sofort )?lieferbar|vorrätig|en stock|disponible|disponibil|em estoque|"
    r"op voorraad|dostępny|w magazynie|skladem|skladom|raktáron|[iî]n stoc|stokta|i lager|på lager|varastossa|"
    r"в наличии|в наявності|在庫あり|有货|有貨|còn hàng"
)
ON_REQUEST = _phrases(
    r"(?:call|ask|contact us) for (?:a )?(?:price|pricing|quote)|price on (?:request|application)|preis auf anfrage|"
    r"prix sur (?:demande|devis)|consultar precio|prezzo su richiesta|preço sob consulta|цен[ау] (?:по запросу|уточн)"
)
# The next ones are looked for in the few words on one side of an amount.
REGULAR_BEFORE = _phrases(r"regular|retail|normal|reg\.|обычная|通常|市[价價]|(?:de|van)\W*$")
NET_BEFORE = _phrases(r"(?:ex(?:cl?|cluding)?\.? (?:vat|tax|gst)|netto|bez dph|без ндс|税抜|税別)\W*$")
NET_AFTER = re.compile(
    r"[ \t(（]*(?:(?:(?:ex(?:cl?|cluding)?\.?|\+|plus|zzgl\.?) ?(?:vat|tax|gst|btw|iva|mwst|moms)|"
    r"ht|netto|bez dph|без ндс)\b|税抜|税別)",
    re.IGNORECASE,
)
OLD_BEFORE = _phrases(
    r"(?:was|rrp|msrp|r\.r\.p|m\.r\.p|mrp|uvp|statt|vorher|bisher|avant|antes|prima|(?:list|old|original|previous) "
    r"price(?: was)?|compare at|prix conseillé|ancien prix|prezzo consigliato|старая цена|было|"
    r"定価|原价|原價|정가|소비자가)\W*$"
)
NOT_THE_PRICE_BEFORE = _phrases(
    r"(?:save|savings?|over|above|under|up to|spend|shipping|delivery|postage|coupon|deposit|sparen|ersparnis|"
    r"versand(?:kosten)?|économisez|économie|livraison|(?:gratuite?|offerte?) dès|total|"
    r"approx(?:imately|\.)?|orders?|members?(?: price)?|club price|(?:kg|l|ml|g) ?=|"
    r"ahorras?|envío|risparmi\w*|spedizione|economize|frete|"
    r"экономия|выгода|скидка|доставка|送料|运费|運費|每期|배송비|\d ?[x×](?: de)?|(?:payments|instal+ments) of)"
    r"(?: (?:of|from|only|cost|fee|ab|de|от))?[\s:]*$|(?:^|\s)[+]\s?$|(?:^|[^\d\s]\s|\()[-−]$"
)
NOT_THE_PRICE_AFTER = re.compile(
    r"[ \t]*(?:(?:/|per |a |pro |par |al |в |за )\s*(?:\d+\s*)?"
    r"(?:mo|mth|month|monat|mois|mese?|мес|week|wk|kg|g|l|ml|litre|liter|oz|ounce|fl|count|lb|кг)\b|"
    r"(?:off|shipping|delivery|postage|discount|cashback|versand|rabatt|sparen|de réduction|de descuento|mtl|"
    r"gift card|voucher|or more)\b|以上|이상)",
    re.IGNORECASE,
)
PRICE_LABEL = _phrases(
    r"(?:price|now|only|preis|prix|precio|prezzo|preço|prijs|pris|cena|fiyat|цена|ціна|価格|价|價|판매가)\W*$"
)

# Labels in front of a value.

SKU_LABEL = (
    r"sku|asin|(?:item|product|article|stock|catalog(?:ue)?|cat|order|post|ad|listing|web)\.? ?"
    r"(?:number|no|nr|code|id|#|ref)|art(?:ikel|icle)?[.\- ]{0,2}(?:nr|no|nummer)|bestell-?(?:nummer|nr)|"
    r"produkt-?(?:nummer|code|kode)|varenummer|varenr|code (?:article|produit)|réf(?:érence|\.)? (?:article|produit)|"
    r"c[oó]d(?:igo|\.)? (?:de |del |do )?(?:producto|produto|artículo)|cod(?:ice|\.)? (?:articolo|prodotto|produs)|"
    r"k[oó]d (?:produktu|zboží|tovaru|towaru)|cikkszám|tootekood|tuotenumero|(?:ürün|stok) kodu|šifra|"
    r"артикул|арт(?=[.:])|код товар[ау]|商品(?:番号|コード|编号|編號|货号)|상품(?:번호|코드)|mã sản phẩm"
)
# These also head a maker's part number.
VAGUE_SKU_LABEL = (
    r"r[eé]f(?:[eé]rence|erencia|erência|erenz)?|code|c[oó]d(?:igo|ice)?|k[oó]d|код|id(?: [^\W\d]+(?=:))?|"
    r"(?:style|part) ?(?:number|no|code|#)|style|品番"
)
GTIN_LABEL = r"gtin(?:-?1[234])?|ean(?:-?13| code)?|upc|isbn(?:-?13)?|jan(?:コード)?|barcode|штрих-?код"
BRAND_LABEL = r"brand|manufacturer|marke|hersteller|marque|marca|merk|marka|značka|бренд|производитель|ブランド|品牌"
