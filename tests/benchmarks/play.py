"""How soon the live page follows an edit and a slider: `python -m tests.benchmarks.play`.

The browser's own clock runs from the key press until a frame has the new table and picture.
"""

from statistics import median
from tempfile import TemporaryDirectory

from tests.play.browsing import browsing, choose, serving

TARGET, PRESSES = 0.3, 11
MODELS = ("two_state", "stay_or_go", "recycling_robot", "four_by_three", "gambler")
WATCH = """() => { window.delay = new Promise((resolve) => addEventListener("keydown", (key) => {
  const picture = document.querySelector(".result img");
  picture.addEventListener("load", () => requestAnimationFrame(
    () => resolve((performance.now() - key.timeStamp) / 1000)), {once: true});
}, {once: true, capture: true})); }"""


def delays(page, keys):
    found = []
    for press in range(PRESSES):
        page.wait_for_timeout(300)
        before = page.locator(".result").inner_text()
        page.evaluate(WATCH)
        page.keyboard.press(keys[press % 2])
        found.append(page.evaluate("window.delay"))
        assert page.locator(".result").inner_text() != before
    return f"{median(found):.3f} ({max(found):.3f})"


def main():
    print(f"Seconds: the median of {PRESSES} key presses, and the longest. Target: {TARGET}.\n")
    print("| Model | Edit | Slider |\n|---|--:|--:|")
    with TemporaryDirectory() as folder, serving(folder=folder) as (_, address), browsing() as page:
        page.goto(address)
        for name in MODELS:
            choose(page, name)
            page.wait_for_timeout(1000)
            page.locator(".result img").wait_for()
            # The edit adds a digit to the discount, and takes it away again.
            page.locator(".cm-line", has_text="discount ").last.click()
            page.keyboard.press("Home")
            page.keyboard.press("Shift+End")
            page.keyboard.insert_text("discount γ = 0.8")
            page.get_by_text("values, discount 0.8").wait_for()
            edit = delays(page, ["5", "Backspace"])
            page.locator(".track [tabindex='0']").first.focus()
            slider = delays(page, ["ArrowLeft", "ArrowRight"])
            print(f"| `{name}` | {edit} | {slider} |", flush=True)


if __name__ == "__main__":
    main()
