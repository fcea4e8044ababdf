"""Lists, edits, creates and deletes the rows of any table."""

from starlette.requests import Request
from starlette.responses import Response

from envserver_browser.site import NotFoundError, route
from envserver_browser.sites.admin.data import Table
from envserver_browser.sites.application import Application
from envserver_browser.sites.forms import Form, Record, posted_with
from envserver_browser.sites.pages import Paged, cents_in

ROWS_A_PAGE = 10


class TablePages(Application):
    users: Table
    customers: Table
    tickets: Table
    invoices: Table

    @property
    def tables(self) -> list[Table]:
        return [self.users, self.customers, self.tickets, self.invoices]

    @route("GET", "/{table}")
    async def listing(self, request: Request) -> Response:
        table, asked = self._table(request), request.query_params
        wanted = {label: asked[label] for label in table.filters if asked.get(label)}
        words = asked.get("q", "").strip().lower()
        rows = [
            (number, row)
            for number, row in table.rows.items()
            if wanted.items() <= row.items() and any(words in v.lower() for v in row.values())
        ]
        column = asked.get("sort", "").removeprefix("-")
        column = column if column in (each.label for each in table.fields) else table.key
        rows.sort(key=lambda each: _rank(each[1][column]), reverse=asked.get("sort", "")[:1] == "-")
        paged = Paged(rows, request, ROWS_A_PAGE)
        return self.render("admin/table.html", table=table, paged=paged, asked=asked)

    @route("GET", "/{table}/new")
    @route("POST", "/{table}/new")
    async def create(self, request: Request) -> Response:
        table = self._table(request, to_change=True)
        if table is self.users:
            return self.redirect("/onboarding/1")
        form = self.checked(table, await Form(table.fields).after(request), None)
        if not form.is_accepted:
            return self.show_form(form, f"New {table.noun}", "Create")
        table.add(form.values)
        return self.redirect(table.path, f"{form.values[table.key]} has been created.")

    @route("GET", "/{table}/{number:int}")
    @route("POST", "/{table}/{number:int}")
    async def edit(self, request: Request) -> Response:
        table, row = self._table(request), self.row_of(request)
        if table.is_read_only:
            return self.render("admin/invoice.html", invoice=row, path=request.url.path)
        form = self.checked(table, await Form(table.fields, row).after(request), row)
        if not form.is_accepted:
            path, title = request.url.path, row[table.key]
            return self.show_form(form, title, "Save", {}, "admin/row.html", table=table, path=path)
        row.update(form.values)
        return self.redirect(table.path, f"{row[table.key]} has been saved.")

    @route("POST", "/{table}/{number:int}/delete")
    async def delete(self, request: Request) -> Response:
        table, row = self._table(request, to_change=True), self.row_of(request)
        del table.rows[request.path_params["number"]]
        return self.redirect(table.path, f"{row[table.key]} has been deleted.")

    @route("POST", "/tickets/bulk")
    async def change_many(self, request: Request) -> Response:
        posted = await posted_with(request)
        ticked = [row for n, row in self.tickets.rows.items() if str(n) in posted.getlist("row")]
        changes = {
            each.label: posted[each.label]
            for each in self.tickets.fields
            if posted.get(each.label) in each.options
        }
        if not ticked or not changes:
            return self.redirect("/tickets", "Nothing was changed. Tick rows and choose a change.")
        for row in ticked:
            row.update(changes)
        return self.redirect("/tickets", f"Tickets changed: {len(ticked)}.")

    def checked(self, table: Table, form: Form, row: Record | None) -> Form:
        """With the errors that only the other rows can show."""
        if not form.was_posted:
            return form
        name = form.values[table.key]
        if any(other is not row for other in table.where(**{table.key: name})):
            form.errors[table.key] = f"Another {table.noun} has that name."
        is_leaving = table is self.users and form.values.get("Status") == "Deactivated"
        if is_leaving and self.tickets.where(Assignee=name, Status="Open"):
            form.errors["Status"] = "Give this user's open tickets to someone else first."
        return form

    def row_of(self, request: Request) -> Record:
        try:
            return self._table(request).rows[request.path_params["number"]]
        except KeyError:
            raise NotFoundError from None

    def _table(self, request: Request, *, to_change: bool = False) -> Table:
        for table in self.tables:
            is_allowed = not (to_change and table.is_read_only)
            if table.path == "/" + request.url.path.split("/")[1] and is_allowed:
                return table
        raise NotFoundError


def _rank(value: str) -> tuple[int, str]:
    is_number = value.strip("$").replace(",", "").replace(".", "", 1).isdecimal()
    return (cents_in(value) if is_number and len(value) < 16 else 0, value)
