"""Find text on the page that is too small, or cut off."""

import re
from base64 import b64decode

SMALLEST = 12
FAULTS = """(smallest) => {
  const faults = new Set(), name = (e) => `${e.tagName}.${e.getAttribute("class")}`;
  for (const e of document.querySelectorAll("#app *")) {
    if (!e.checkVisibility({visibilityProperty: true, opacityProperty: true})) continue;
    const style = getComputedStyle(e), box = e.getBoundingClientRect();
    const own = [...e.childNodes].map((n) => n.nodeType === 3 ? n.data : "").join("").trim();
    if (own && parseFloat(style.fontSize) < smallest) faults.add(`${style.fontSize}: ${own}`);
    // Only a picture, a table or a formula may have a bar of its own to scroll sideways by.
    const mayScroll = e.closest(".picture, .table, .aligned, .lines, pre, .nicegui-aggrid");
    const isTooWide = e.clientWidth > 1 && e.scrollWidth > e.clientWidth + 2;
    const isClipped = style.overflowX !== "visible" && (e.innerText ?? "").trim();
    if (isTooWide && isClipped && (!mayScroll || e.matches(".ag-cell, .ag-header-cell-text")))
      faults.add(`cut: ${name(e)}`);
    if (own && !mayScroll && box.right > innerWidth + 1) faults.add(`outside: ${own}`);
  }
  return [...faults];
}"""


def smallest_in_picture(picture):
    """In pixels. Matplotlib draws each text at 100 points, and scales it."""
    svg = b64decode(picture.get_attribute("src").partition(",")[2]).decode()
    scales = re.findall(r"translate\([^)]*\)(?: rotate\([^)]*\))? scale\((0[\d.]+) -\1\)", svg)
    width = float(re.search(r'width="([\d.]+)pt"', svg)[1])
    return 100 * min(map(float, scales)) * picture.bounding_box()["width"] / width


def faults(page):
    found = page.evaluate(FAULTS, SMALLEST)
    for picture in page.locator(".picture img:visible").all():
        if (size := smallest_in_picture(picture)) < SMALLEST:
            found.append(f"the picture has text of {size:.1f} px")
    return found
