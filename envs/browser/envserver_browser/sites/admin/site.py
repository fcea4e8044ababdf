"""The console's own pages: settings, onboarding and refunds."""

from collections.abc import Collection

from starlette.requests import Request
from starlette.responses import Response

from envserver_browser.settings import Trouble
from envserver_browser.site import NotFoundError, route
from envserver_browser.sites.admin import data
from envserver_browser.sites.admin.tables import TablePages
from envserver_browser.sites.forms import Field, Form, Record
from envserver_browser.sites.goals import Records
from envserver_browser.sites.pages import cents_in, money

ONBOARDING = {
    1: ("person", ("Name", "Email")),
    2: ("access", ("Department", "Role")),
    3: ("review", ()),
}
REASONS = ("Outage", "Billed twice", "Cancelled contract", "Goodwill", "Wrong plan")
REFUND = (
    Field("Amount", (), r"[0-9]{1,6}(\.[0-9]{2})?", "must be dollars with no signs, as in 1250.50"),
    Field("Reason", REASONS),
)


class Console(TablePages):
    origin = "http://admin.test"
    layout = "admin/layout.html"
    private = ("/",)
    is_signed_in = True

    def __init__(self, seed: str, trouble: Collection[Trouble]) -> None:
        super().__init__(seed, trouble)
        self.users = data.users(self.dice)
        self.customers = data.customers(self.dice)
        self.tickets = data.tickets(self.dice)
        self.invoices = data.invoices(self.dice)
        self.settings = data.settings(self.dice)
        percents = sorted(self.dice.sample(range(10, 95, 5), len(data.PLANS)))
        self.refund_percents = dict(zip(data.PLANS, percents, strict=True))
        self._newcomer: Record = {}

    def records(self) -> Records:
        rows = {f"{t.noun}: {row[t.key]}": row for t in self.tables for row in t.rows.values()}
        return rows | {f"settings: {name}": values for name, values in self.settings.items()}

    @route("GET", "/")
    async def home(self, request: Request) -> Response:
        return self.render("admin/home.html")

    @route("GET", "/help/refunds")
    async def refund_policy(self, request: Request) -> Response:
        return self.render("admin/policy.html")

    @route("GET", "/settings/{section}")
    @route("POST", "/settings/{section}")
    async def change_settings(self, request: Request) -> Response:
        if (section := request.path_params["section"].title()) not in self.settings:
            raise NotFoundError
        form = await Form(data.SETTINGS[section], self.settings[section]).after(request)
        if not form.is_accepted:
            return self.show_form(
                form, f"{section} settings", "Save", template="admin/settings.html"
            )
        self.settings[section] = form.values
        return self.redirect(request.url.path, "The settings have been saved.")

    @route("GET", "/onboarding/{step:int}")
    @route("POST", "/onboarding/{step:int}")
    async def onboard(self, request: Request) -> Response:
        step = request.path_params["step"]
        earlier = [label for n, (_, labels) in ONBOARDING.items() if n < step for label in labels]
        if step not in ONBOARDING or not self._newcomer.keys() >= set(earlier):
            return self.redirect("/onboarding/1")
        topic, labels = ONBOARDING[step]
        is_last = step == len(ONBOARDING)
        form = await Form([self.users.field(each) for each in labels], self._newcomer).after(
            request
        )
        if step == 1:
            form = self.checked(self.users, form, None)
        if not form.is_accepted:
            title = f"New user, step {step} of {len(ONBOARDING)}: {topic}"
            so_far = {label: self._newcomer[label] for label in earlier}
            return self.show_form(form, title, "Create user" if is_last else "Continue", so_far)
        self._newcomer |= form.values
        if not is_last:
            return self.redirect(f"/onboarding/{step + 1}")
        user, self._newcomer = self._newcomer | {"Status": "Active"}, {}
        self.users.add(user)
        return self.redirect("/users", f"{user['Name']} has been created.")

    @route("GET", "/invoices/{number:int}/document")
    async def document(self, request: Request) -> Response:
        return self.render("admin/document.html", invoice=self.row_of(request))

    @route("GET", "/invoices/{number:int}/refund")
    @route("POST", "/invoices/{number:int}/refund")
    async def refund(self, request: Request) -> Response:
        invoice, page = self.row_of(request), request.url.path.removesuffix("/refund")
        if invoice["Status"] != "Paid":
            return self.redirect(page, "Only a paid invoice can be refunded.")
        form = await Form(REFUND).after(request)
        if form.is_accepted and cents_in(form.values["Amount"]) > cents_in(invoice["Amount"]):
            form.errors["Amount"] = f"Amount must be at most {invoice['Amount']}."
        if not form.is_accepted:
            title = f"Refund {invoice['Number']}"
            return self.show_form(form, title, "Refund", template="admin/refund.html")
        refunded = money(cents_in(form.values["Amount"]))
        invoice.update(Status="Refunded", Refund=refunded, Reason=form.values["Reason"])
        return self.redirect(page, f"{refunded} has been refunded.")
