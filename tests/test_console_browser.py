"""The console in Chromium, as staff use it."""

import shutil

import pytest
from playwright.sync_api import expect as sees
from playwright.sync_api import sync_playwright

from tests.console_support import MARKUP, busy_ledger, new_key
from tests.support import expect, serving

PATIENCE_MS = 60_000


@pytest.fixture(scope="module")
def scene(cluster, tmp_path_factory):
    with cluster.new_ledger() as url, serving(url, tmp_path_factory.mktemp("browser")) as api:
        yield busy_ledger(api, MARKUP)


@pytest.fixture(scope="module")
def browser(scene):
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "Chromium is missing: `./run test` installs it."
    sees.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic"])


@pytest.fixture
def page(scene, browser):
    """Logged in. The test fails if a script fails, the security policy blocks anything, or a dialog opens."""
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        context.set_default_timeout(PATIENCE_MS)
        page, trouble = context.new_page(), []
        page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda sent: sent.url.startswith(scene.api.url) or trouble.append(sent.url))
        page.goto(f"{scene.api.url}/console")
        page.get_by_label("API key").fill(new_key(scene.api, "read", "operate"))
        page.get_by_role("button", name="Log in").click()
        page.wait_for_url("**/console")
        yield page
    assert not trouble


def test_finding_a_declined_payment_from_its_processor_s_id_by_keyboard(scene, page):
    page.keyboard.press("/")
    page.keyboard.type(scene.declined.id)
    page.keyboard.press("Enter")
    decision = page.get_by_role("region", name="Decision")
    sees(decision).to_contain_text("Declined: insufficient funds")
    sees(decision).to_contain_text("It was for 89.00 USD. The account could spend 46.00 USD")
    sees(page.get_by_text(f"Payment to {MARKUP}")).to_be_visible()

    page.get_by_role("link", name="bob", exact=True).click()
    sees(page.get_by_role("row").filter(has_text="Release")).to_contain_text("Roadside Fuel")


def test_clearing_suspense_with_double_clicks(scene, page):
    api = scene.api
    before = api.balance("dana")[0]
    page.get_by_role("link", name="Suspense balance 375.00 EUR").click()
    page.get_by_role("row").filter(has_text="Likely transaction").get_by_role("link", name="Match").click()
    page.get_by_label("Reason").fill("Dana's top-up, without its reference")
    page.get_by_role("button", name="Match item").dblclick()
    sees(page.get_by_role("status")).to_contain_text("The item is matched")

    page.get_by_role("row").filter(has_text=MARKUP).get_by_role("link").first.click()
    page.get_by_role("link", name="Assign").click()
    page.get_by_label("Account", exact=True).fill("dana")
    page.get_by_label("Reason").fill("Dana sent a receipt")
    page.get_by_role("button", name="Assign item").dblclick()
    sees(page.get_by_role("status")).to_have_text("The item is assigned to dana.")
    sees(page.get_by_text("Nothing is in suspense")).to_be_visible()

    expect(api.get("/v1/suspense"), 200, open_items=0)
    assert api.balance("dana")[0] == before + 7_500
    [entry] = api.all("/v1/audit", action="console.assign_item")
    assert entry["detail"]["reason"] == "Dana sent a receipt"


def test_shortcuts_go_to_a_list_down_its_rows_and_out_of_a_form(page):
    page.keyboard.type("ga")
    page.wait_for_url("**/accounts")
    page.keyboard.type("jjjk")
    page.keyboard.press("Enter")
    page.wait_for_url("**/accounts/bob")
    page.get_by_role("link", name="Freeze account").click()
    page.wait_for_url("**/freeze_account?id=bob")
    sees(page.get_by_label("Reason")).to_be_focused()
    page.keyboard.press("Escape")
    page.wait_for_url("**/accounts/bob")


def test_the_dashboard_refreshes_itself_and_keeps_the_keyboard_s_place(scene, page):
    page.add_init_script("const every = setInterval; window.setInterval = (work) => every(work, 500)")
    page.reload()
    inbox = page.get_by_role("main").get_by_role("link", name="Inbox")
    inbox.focus()
    scene.api.authorize(scene.api.account(900, "CHF"), 777, currency="CHF")
    sees(page.get_by_role("link", name="Money held")).to_contain_text("7.77 CHF")
    sees(inbox).to_be_focused()
