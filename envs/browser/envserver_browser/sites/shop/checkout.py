"""The checkout: an address, a delivery, and a review."""

import datetime

from starlette.requests import Request
from starlette.responses import Response

from envserver_browser.site import route
from envserver_browser.sites.application import Application
from envserver_browser.sites.forms import Field, Form, Record, posted_with
from envserver_browser.sites.pages import money
from envserver_browser.sites.shop.data import ADDRESS, DELIVERIES, Coupon, Order, Store

TODAY = datetime.date(2025, 11, 3)
DELIVERY = (Field("Delivery", tuple(DELIVERIES)),)


class Checkout(Application):
    store: Store
    _ship_to: Record | None = None
    _delivery = ""
    _coupon = ""

    @route("GET", "/checkout")
    @route("POST", "/checkout")
    async def ask_address(self, request: Request) -> Response:
        form = await Form(ADDRESS, self._ship_to or self.store.address).after(request)
        if not form.is_accepted:
            return self._unready() or self.show_form(form, "Checkout 1 of 3: address", "Continue")
        self._ship_to = form.values
        return self.redirect("/checkout/delivery")

    @route("GET", "/checkout/delivery")
    @route("POST", "/checkout/delivery")
    async def ask_delivery(self, request: Request) -> Response:
        form = await Form(DELIVERY, {"Delivery": self._delivery}).after(request)
        if not form.is_accepted:
            prices = {name: money(cents) for name, cents in DELIVERIES.items()}
            return self.show_form(form, "Checkout 2 of 3: delivery", "Continue", prices)
        self._delivery = form.values["Delivery"]
        return self.redirect("/checkout/review")

    @route("GET", "/checkout/review")
    async def review_order(self, request: Request) -> Response:
        return self._unfinished() or self.render("shop/review.html", order=self._draft())

    @route("POST", "/checkout/coupon")
    async def apply_coupon(self, request: Request) -> Response:
        self._coupon = (await posted_with(request)).get("code", "").strip().upper()
        message = "The coupon has been applied."
        if self._valid_coupon() is None:
            message = "That coupon is unknown, has expired or needs a larger order."
        return self.redirect("/checkout/review", message)

    @route("POST", "/checkout/review")
    async def place_order(self, request: Request) -> Response:
        if unfinished := self._unfinished():
            return unfinished
        order = self._draft()
        self.store.orders.append(order)
        self.store.cart.clear()
        self._ship_to, self._delivery, self._coupon = None, "", ""
        return self.redirect(f"/account/orders/{order.number}", "Thank you for your order.")

    def _unready(self) -> Response | None:
        return None if self.store.cart else self.redirect("/cart")

    def _unfinished(self) -> Response | None:
        is_filled_in = self._ship_to and self._delivery
        return self._unready() or (None if is_filled_in else self.redirect("/checkout"))

    def _valid_coupon(self) -> Coupon | None:
        subtotal = self.store.subtotal(self.store.cart)
        for coupon in self.store.coupons:
            if coupon.code == self._coupon and not coupon.has_expired:
                return coupon if subtotal >= coupon.minimum_cents else None
        return None

    def _draft(self) -> Order:
        store, coupon = self.store, self._valid_coupon()
        goods = store.subtotal(store.cart) * (100 - (coupon.percent if coupon else 0)) // 100
        return Order(
            number=store.next_order_number,
            date=TODAY,
            items=dict(store.cart),
            address=dict(self._ship_to or {}),
            delivery=self._delivery,
            coupon=coupon.code if coupon else "",
            cents=goods + DELIVERIES[self._delivery],
            status="Processing",
        )
