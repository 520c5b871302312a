import pytest
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import OSA

from swmd_spark.dedup import typos
from swmd_spark.dedup.boilerplate import Boilerplate
from swmd_spark.dedup.differences import describe_differences
from swmd_spark.dedup.normalize import Text, normalize
from swmd_spark.dedup.rule import Rule
from swmd_spark.report.thresholds import marked

STORY = (
    "We ordered the garden table in spring, and the courier brought it to the wrong building twice. When it finally "
    "came, one corner was broken and the screws were missing. Nobody answers the telephone, so please arrange a "
    "replacement with Lindqvist before the summer holidays begin."
)


def compare(one, other, uses=None):
    rule = Rule(Boilerplate({}, {}), uses or {})
    texts = [Text.parse(normalize(text)) for text in (one, other)]
    result = rule.compare(*texts)
    assert rule.compare(*reversed(texts)) == result
    return result


COPIES = {
    "equal": [
        ("Where is my card?", "  WHERE is   my card"),
        ("Café “Zürich” — closed…", 'Cafe\u0301 "Zürich", closed.'),
        ("Fish & chips are <b>good</b>.<br />Yes", "Fish &amp; chips are **good**. Yes"),
        ("It costs $5, or 5%", "It costs $ 5 or 5 %"),
        ("我的卡丢了，怎么办？", "我的卡 丢了 怎么办"),
        ("ＡＢＣ１２３ isn’t here", "abc123 isn't he\u200bre"),
        ("Где моя карта?", "где моя КАРТА"),
    ],
    "spelling": [
        ("I did not receive my card", "I did not recieve my card"),
        ("Please reset my password", "please reset my pasword"),
        ("Close the account", "Close teh account"),
        ("I don't have a separate account", "I dont have a seperate account"),
        ("Ich habe meine Karte gestern verloren", "Ich habe meine Karte gestern velroren"),
        ("My transfer is late", "Hello, my trasnfer is late"),
        (STORY, STORY.replace("Lindqvist", "Lindvqist").replace("building", "buidling")),
    ],
    "courtesy": [
        ("My card is lost", "Hi team,\nmy card is lost.\n\nKind regards,\nAnna Berg\nSent from my iPhone"),
        ("My card is lost. Thanks, Anna", "hello my card is lost Cheers, Omar"),
        ("Meine Karte ist weg", "Guten Tag, meine Karte ist weg. Viele Grüße, Jonas"),
        ("我的卡丢了", "你好，我的卡丢了，谢谢"),
    ],
    "sentence_order": [
        ("My card is lost. Please send a new one", "Please send a new one My card is lost."),
        ("我的卡丢了。请寄一张新的。", "请寄一张新的。我的卡丢了。"),
    ],
}


@pytest.mark.parametrize(("reason", "one", "other"), [(key, *pair) for key in COPIES for pair in COPIES[key]])
def test_harmless_differences(reason, one, other):
    assert compare(one, other).reason == reason


@pytest.mark.parametrize(
    "alternatives",
    [
        "kxtg9343t|kxtg9342t",
        "Oslo to Madrid|Madrid to Oslo",
        "-5|5",
        "- 5|5",
        "(500)|500",
        "1.5|15",
        ".5|5",
        "1,200|1.200",
        "$40|€40",
        "5%|5",
        "5'|5\"",
        "10²|102",
        "5 mW|5 MW",
        "100 Mb|100 MB",
        "A+|A-",
        "A-|A",
        "C++|C#",
        "x != y|x = y",
        "(a + b) * c|a + (b * c)",
        "--force|force",
        "List<String>|List<Long>",
        "<del>now|now",
        '<a href="a.html">it</a>|<a href="b.html">it</a>',
        "👍|👎",
        "🇸🇪|🇪🇸",
        ":)|:(",
        "now|not",
        "can|can't",
        "form|from",
        "united|untied",
        "typical|atypical",
        "apps|alps",
        "cpu|cup",
        "phone|iphone",
        "re-sign|resign",
        "xxl|xxxl",
        "xviii|xvii",
        "Philip|Phillip",
        "Katrina|Katrna",
        "peter@example.com|petter@example.com",
        "ethanol|ethanal",
        "zorbex|zorbix",
        "买入|卖出",
        "ไม่ได้|ได้",
    ],
)
def test_differences_that_matter(alternatives):
    one, other = alternatives.split("|")
    for template in ("Please send the {} to my new office today", "{} " + STORY):
        result = compare(template.format(one), template.format(other))
        assert (result.reason, result.is_close) == (None, True)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Hello Kitty backpack", "Kitty backpack"),
        ("Hi Anna, your order has shipped", "Hi Omar, your order has shipped"),
        ("Greeting Card, Thank You", "Greeting Card, Best Wishes"),
        ("No, thanks", "No"),
        ("Hi", "Thanks"),
        ("???", "!!!"),
        ("Please give them my regards", "Please give them my"),
        ("About my plan. Thanks. Cancel", "About my plan. Thanks. Renew"),
        ("I got it. Thanks, but no", "I got it."),
        ("I got it. Thanks, Anna 4711", "I got it. Thanks, Anna 4712"),
        ("Was the bill paid? Yes. Was the parcel sent? No.", "Was the bill paid? No. Was the parcel sent? Yes."),
        ("Die Hand ist sehr kalt", "Die Hund ist sehr kalt"),
        ("ulkona on kova tuli tänään", "ulkona on kova tuuli tänään"),
        ("mi pagamento è la pena di oggi", "mi pagamento è la penna di oggi"),
    ],
)
def test_texts_that_only_look_like_copies(one, other):
    assert compare(one, other, {"tuli": 500}).reason is None


def test_a_word_that_is_frequent_in_the_input_is_known():
    assert compare("open the kubectl console", "open the kubetcl console").reason is None
    assert compare("open the kubectl console", "open the kubetcl console", {"kubectl": 50}).reason == "spelling"
    assert compare("share it on flicker", "share it on flickr").reason == "spelling"
    assert compare("share it on flicker", "share it on flickr", {"flickr": 5}).reason is None


@given(st.text("abc", min_size=1, max_size=5), st.text("abc", min_size=1, max_size=5))
def test_an_edit_is_one_edit(one, other):
    one, other = f"x{one}y", f"x{other}y"
    if one != other:
        assert (typos._edit(one, other) is not None) == (OSA.distance(one, other) == 1)


@given(st.text(min_size=1, max_size=30).filter(str.strip))
def test_any_text_has_words_whatever_space_is_around_it(text):
    parsed = Text.parse(normalize(text))
    assert len(parsed.words) == len(parsed.marked) > 0
    assert compare(text, f"  {text}\n").reason == "equal"


def test_differences_are_listed_and_marked():
    assert describe_differences("Send the XR210 to Oslo", "Do not send the XR215") == (
        "∅ → do not; xr210 to oslo → xr215"
    )
    own, other = marked("rain " * 900 + "from Oslo to Madrid", "Rain " * 900 + "from Madrid to Oslo")
    assert [piece.text.strip() for piece in own if piece.differs] == ["Oslo", "Madrid"]
    assert len(other) < 30
    assert [piece.text for piece in marked("我要买入", "我要卖出")[0] if piece.differs] == ["买", "入"]
