"""The page in a real Chromium, with the real server and models."""

import base64
import re
import shlex
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from movos.metrics.measures import region_similarity

expect.set_options(timeout=240_000)


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium or Chrome on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page, errors = browser.new_context(viewport={"width": 1280, "height": 680}).new_page(), []
        page.set_default_timeout(240_000)
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert errors == []


def on_screen(page, x, y):
    box = page.locator("#stage").bounding_box()
    scale = min((box["width"] - 24) / 340, (box["height"] - 24) / 192)
    return box["x"] + box["width"] / 2 + (x - 170) * scale, box["y"] + box["height"] / 2 + (y - 96) * scale


def settle(page):
    expect(page.locator("body")).not_to_have_class("waiting")


def click(page, point, button="left"):
    page.mouse.click(*on_screen(page, *point), button=button)
    expect(page.locator("#clear")).to_be_enabled()
    settle(page)


def drag(page, start, stop, button="left"):
    page.mouse.move(*on_screen(page, *start))
    page.mouse.down(button=button)
    page.mouse.move(*on_screen(page, *stop), steps=4)
    page.mouse.up(button=button)
    expect(page.locator("#clear")).to_be_enabled()
    settle(page)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        settle(page)


def colour_at(page, point):
    script = """([x, y]) => {
        const stage = document.getElementById("stage"), box = stage.getBoundingClientRect();
        return [...stage.getContext("2d").getImageData(x - box.x, y - box.y, 1, 1).data];
    }"""
    return page.evaluate(script, list(on_screen(page, *point)))[:3]


def names(page):
    return [each.input_value() for each in page.locator("#objects .title").all()]


def test_pick_propagate_correct_undo_reload_and_export(page, serve, clip, movos, tmp_path):
    page.goto((server := serve()).address)
    page.locator("#path").fill(str(clip.path))
    page.keyboard.press("Enter")
    expect(page.locator("#name")).to_have_text(clip.path.name)
    expect(page.locator("#propagate")).to_be_visible()

    # Instead of the main object, one of the two.
    page.get_by_role("button", name="Remove").click()
    expect(page.locator("#hint")).to_contain_text("Click on an object")
    click(page, clip.places[0][1])
    press(page, "p")
    expect(page.locator("#propagate")).to_be_visible()
    press(page, *["ArrowRight"] * 4, "3")
    expect(page.locator("#stage")).to_have_attribute("data-shows", "4 matte")
    assert [colour_at(page, each) for each in clip.places[4]] == [[0] * 3, [255] * 3]

    # A stroke of the brush corrects a later frame, and a box adds the other object.
    press(page, "b")
    x, y = clip.places[4][1]
    drag(page, (x - 50, y), (x + 50, y), button="right")
    press(page, "c", "n")
    x, y = clip.places[4][0]
    drag(page, (x - 45, y - 45), (x + 45, y + 45))
    page.locator("#objects .title").last.fill("<img src=x onerror=alert(1)>")
    press(page, "Enter", "n")
    assert len(names(page)) == 3
    press(page, "Control+z")

    server.kill()
    expect(page.locator("#message")).to_contain_text("server has stopped")
    page.goto(serve(clip.path).address)
    page.reload()
    expect(page.locator("#objects li")).to_have_count(2)
    assert names(page) == ["Object 1", "<img src=x onerror=alert(1)>"]

    press(page, "e")
    page.locator("#style").select_option("masks")
    page.locator("#output").fill("from_page/")
    expect(page.locator("#command")).to_have_value(re.compile("from_page"))
    _, command, *arguments = shlex.split(page.locator("#command").input_value())
    page.locator("#export-dialog .primary").click()
    expect(page.locator("#job")).to_contain_text("Written to")
    movos(command, *(each.replace("from_page", "from_command") for each in arguments), "--engine", "torch")
    exported, expected = (
        [np.asarray(Image.open(each)) for each in sorted((tmp_path / name).iterdir())]
        for name in ("from_page", "from_command")
    )
    assert np.array_equal(exported, expected)
    assert region_similarity(exported[0] == 1, clip.labels[0] == 2) > 0.85
    assert region_similarity(exported[1] == 2, clip.labels[1] == 1) > 0.85
    assert exported[4][clip.places[4][1][::-1]] == 0


def test_a_dropped_file_opens_in_every_tab_and_plays(page, serve, clip):
    page.goto(address := serve().address)
    (other := page.context.new_page()).goto(address)
    drop = """([name, text]) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([Uint8Array.from(atob(text), (each) => each.charCodeAt(0))], name));
        dispatchEvent(new DragEvent("drop", { dataTransfer }));
    }"""
    expect(page.locator("#open-dialog")).to_be_visible()
    page.evaluate(drop, ["notes.mp4", base64.b64encode(b"no video").decode()])
    expect(page.locator("#open-dialog .error")).to_contain_text("cannot read notes.mp4")
    page.evaluate(drop, ["mine.mp4", base64.b64encode(clip.path.read_bytes()).decode()])
    for tab in (page, other):
        expect(tab.locator("#name")).to_have_text("mine.mp4")
        expect(tab.locator("#open-dialog")).to_be_hidden()
    page.bring_to_front()
    press(page, " ")
    expect(page.locator("#stage")).to_have_attribute("data-shows", "5 overlay")
    expect(page.locator("#play")).to_contain_text("Play")
