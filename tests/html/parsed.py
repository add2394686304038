"""A page as an HTML parser reads it, checked for what every page promises."""

import base64
import hashlib
import re
from html.parser import HTMLParser
from itertools import combinations
from xml.etree.ElementTree import TreeBuilder

from plimsoll.reports.formats.html.labels import LINE_HEIGHT, Box, text_width

HOSTILE = "</title></style></pre></svg><script>alert(1)</script>\"'><img src=x onerror=y>&lt;é"
_TAGS = """html head meta title style body main footer nav article section div h1 h2 h3 p a b small span
    ul li dl dt dd table thead tbody tr th td figure figcaption details summary pre
    svg g text line polyline path rect"""
_ATTRIBUTES = """lang charset http-equiv content name class id href tabindex data-heading role aria-label
    aria-hidden viewbox width height x y x1 x2 y1 y2 dx d points text-anchor"""
_GEOMETRY = ("x", "y", "x1", "x2", "y1", "y2", "d", "points", "width")


class _Parser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.tree = TreeBuilder()

    def handle_starttag(self, tag, attrs):
        self.tree.start(tag, dict(attrs))
        if tag == "meta":
            self.tree.end(tag)

    def handle_endtag(self, tag):
        assert self.tree.end(tag).tag == tag

    def handle_data(self, data):
        self.tree.data(data)


def parse(page):
    assert page.isascii()
    parser = _Parser()
    parser.feed(page.strip())
    root = parser.tree.close()
    for element in root.iter():
        assert element.tag in _TAGS.split()
        assert set(element.attrib) <= set(_ATTRIBUTES.split())
        assert element.get("href", "#").startswith("#")
        assert not any(re.search("nan|inf", element.get(name, "")) for name in _GEOMETRY)
    (style,) = root.iter("style")
    assert not re.search(r"url\(|@import", style.text)
    digest = base64.b64encode(hashlib.sha256(style.text.encode()).digest()).decode()
    policy = root.find("head/meta[@http-equiv='Content-Security-Policy']").get("content")
    assert policy.startswith(f"default-src 'none'; style-src 'sha256-{digest}';")
    for figure in root.iter("figure"):
        boxes = [_box(each) for each in figure.findall(".//text[@class='label']")]
        assert not any(one.meets(other) for one, other in combinations(boxes, 2))
        assert all(map(Box(0, 0, *map(float, figure.find("svg").get("viewbox").split()[2:])).holds, boxes))
    return root


def _box(label):
    x, y, half = float(label.get("x")), float(label.get("y")), text_width(label.text) / 2 - 0.1
    return Box(x - half, y - LINE_HEIGHT + 2.1, x + half, y + 1.9)


def text(element):
    return " ".join(element.itertext())


def charts(root):
    return {figure.findtext("figcaption"): figure.find("svg") for figure in root.iter("figure")}


def labels(chart):
    return [each.text for each in chart.findall("text[@class='label']")]


def marks(chart):
    """Where each is, by its hint."""
    return {
        each.findtext("title"): tuple(map(float, re.match(r"M([\d.]+) ([\d.]+)", each.get("d")).groups()))
        for each in chart.findall("g/path")
    }


def rules(chart):
    """Where each starts."""
    lines = (each for each in chart.iter("polyline") if "rule" in each.get("class"))
    return [tuple(map(float, each.get("points").split()[0].split(","))) for each in lines]
