"""HTML as a tree, so that text can never be mistaken for markup."""

from xml.etree.ElementTree import Element

from edgekiln.wording import printable


def tag(name: str, /, *content: Element | str, **attributes: object) -> Element:
    """`kind` stands for the attribute `class`, and an underscore for a hyphen."""
    element = Element(name)
    for key, value in attributes.items():
        element.set("class" if key == "kind" else key.replace("_", "-"), printable(str(value)))
    for item in content:
        if not isinstance(item, str):
            element.append(item)
        elif len(element):
            element[-1].tail = (element[-1].tail or "") + printable(item)
        else:
            element.text = (element.text or "") + printable(item)
    return element
