"""The shop's catalogue, cart and account."""

from collections import Counter
from collections.abc import Callable, Collection

from starlette.requests import Request
from starlette.responses import Response

from envserver_browser.settings import Trouble
from envserver_browser.site import NotFoundError, route
from envserver_browser.sites.forms import Field, Form, Record, posted_with
from envserver_browser.sites.goals import Records
from envserver_browser.sites.pages import Paged
from envserver_browser.sites.shop.checkout import Checkout
from envserver_browser.sites.shop.data import ADDRESS, CATEGORIES, Order, Product, new_store

PRODUCTS_A_PAGE = 8
SORTS: dict[str, Callable[[Product], float | str]] = {
    "Name": lambda product: product.name,
    "Lowest price": lambda product: product.cents,
    "Highest price": lambda product: -product.cents,
    "Best rated": lambda product: -product.rating,
}
REVIEW = (Field("Stars", ("1", "2", "3", "4", "5")), Field("Comment"))


class Shop(Checkout):
    origin = "http://shop.test"
    layout = "shop/layout.html"
    private = ("/account", "/checkout")
    categories = tuple(CATEGORIES)

    def __init__(self, seed: str, trouble: Collection[Trouble]) -> None:
        super().__init__(seed, trouble)
        self.store = new_store(self.dice)
        self._past_orders = len(self.store.orders)

    def records(self) -> Records:
        store = self.store
        past, new = store.orders[: self._past_orders], store.orders[self._past_orders :]
        # A new order is known by what it holds, so one that is cancelled leaves no trace.
        placed = Counter(
            new_order(each.items, each.address, each.delivery, each.coupon)
            for each in new
            if each.status != "Cancelled"
        )
        return {
            "saved address": store.address,
            **{f"cart: {name}": {"Quantity": str(count)} for name, count in store.cart.items()},
            **{f"wish list: {name}": {} for name in store.wishlist},
            **{f"review: {name}": review for name, review in store.reviews.items()},
            **{f"order: {order.number}": {"Status": order.status} for order in past},
            **{name: {"Times": str(times)} for name, times in placed.items()},
        }

    @route("GET", "/")
    async def home(self, request: Request) -> Response:
        popular = sorted(self.store.products.values(), key=SORTS["Best rated"])[:4]
        return self.render("shop/home.html", popular=popular)

    @route("GET", "/products")
    async def listing(self, request: Request) -> Response:
        asked = request.query_params
        words, limit = asked.get("q", "").lower().split(), asked.get("max_price", "")
        most_cents = 100 * int(limit) if limit.isdecimal() and len(limit) < 9 else None
        found = [
            product
            for product in self.store.products.values()
            if all(word.removesuffix("s") in product.name.lower() for word in words)
            and asked.get("category", "") in ("", product.category)
            and (most_cents is None or product.cents <= most_cents)
            and (product.stock or "in_stock" not in asked)
        ]
        found.sort(key=SORTS.get(asked.get("sort", ""), SORTS["Name"]))
        paged = Paged(found, request, PRODUCTS_A_PAGE)
        return self.render("shop/listing.html", paged=paged, asked=asked, sorts=SORTS)

    @route("GET", "/products/{slug}")
    async def product(self, request: Request) -> Response:
        return self.render("shop/product.html", product=self._product(request))

    @route("GET", "/offers")
    async def offers(self, request: Request) -> Response:
        return self.render("shop/offers.html")

    @route("GET", "/cart")
    async def cart(self, request: Request) -> Response:
        return self.render("shop/cart.html")

    @route("POST", "/cart/{slug}")
    async def change_cart(self, request: Request) -> Response:
        product, posted, cart = self._product(request), await posted_with(request), self.store.cart
        given = "0" if "remove" in posted else posted.get("quantity", "")
        if not given.isdecimal() or len(given) > 4:
            return self.redirect("/cart", "Nothing was changed. A quantity is a whole number.")
        quantity = int(given) + (cart.get(product.name, 0) if "add" in posted else 0)
        if quantity > product.stock:
            return self.redirect("/cart", f"Nothing was changed. We have {product.stock} in stock.")
        cart[product.name] = quantity
        if not quantity:
            del cart[product.name]
        return self.redirect("/cart", f"Your cart has {quantity} of {product.name}.")

    @route("GET", "/account/wishlist")
    async def wishlist(self, request: Request) -> Response:
        return self.render("shop/wishlist.html")

    @route("POST", "/account/wishlist/{slug}")
    async def change_wishlist(self, request: Request) -> Response:
        name, adds = self._product(request).name, "add" in await posted_with(request)
        self.store.wishlist = [each for each in self.store.wishlist if each != name] + [name] * adds
        message = f"{name} is {'now' if adds else 'no longer'} on your wish list."
        return self.redirect("/account/wishlist", message)

    @route("GET", "/account/reviews/{slug}")
    @route("POST", "/account/reviews/{slug}")
    async def review(self, request: Request) -> Response:
        product = self._product(request)
        form = await Form(REVIEW, self.store.reviews.get(product.name, {})).after(request)
        if not form.is_accepted:
            return self.show_form(form, f"Review {product.name}", "Post review")
        self.store.reviews[product.name] = form.values
        return self.redirect(f"/products/{product.slug}", "Thank you for your review.")

    @route("GET", "/account/address")
    @route("POST", "/account/address")
    async def address(self, request: Request) -> Response:
        form = await Form(ADDRESS, self.store.address).after(request)
        if not form.is_accepted:
            return self.show_form(form, "Your address", "Save address")
        self.store.address = form.values
        return self.redirect("/account", "Your address has been saved.")

    @route("GET", "/account")
    async def account(self, request: Request) -> Response:
        return self.render("shop/account.html", paged=Paged(self.store.orders[::-1], request, 5))

    @route("GET", "/account/orders/{number}")
    async def order(self, request: Request) -> Response:
        return self.render("shop/order.html", order=self._order(request))

    @route("POST", "/account/orders/{number}")
    async def cancel(self, request: Request) -> Response:
        order = self._order(request)
        if order.status == "Processing":
            order.status = "Cancelled"
        return self.redirect(request.url.path, f"The order is {order.status.lower()}.")

    def _product(self, request: Request) -> Product:
        for product in self.store.products.values():
            if product.slug == request.path_params["slug"]:
                return product
        raise NotFoundError

    def _order(self, request: Request) -> Order:
        for order in self.store.orders:
            if str(order.number) == request.path_params["number"]:
                return order
        raise NotFoundError


def new_order(items: dict[str, int], address: Record, delivery: str, coupon: str) -> str:
    products = [f"{count} {name}" for name, count in sorted(items.items())]
    return (
        f"new order: {'; '.join([*products, *address.values(), delivery, coupon or 'no coupon'])}"
    )
