"""Card traffic as a processor would send it, correctly signed. For the demo, `holds simulate` and tests.

    payment = PAYMENTS["stripe"](settings, card="ic_1")
    for delivery in payment.deliveries(steps("ask 1000, confirm, capture 1000 final")):
        client.post(delivery.path, content=delivery.body, headers=delivery.headers)

`play` does the same, and lets each `confirm` follow the answer that the service really gave.
"""

from holds.simulator.adyen import AdyenPayment
from holds.simulator.generic import GenericPayment
from holds.simulator.lifecycle import SCENARIOS, Action, Step, steps
from holds.simulator.lithic import LithicPayment
from holds.simulator.marqeta import MarqetaPayment
from holds.simulator.payment import Answer, Delivery, Payment, Shop
from holds.simulator.playing import Played, play, send
from holds.simulator.stripe import StripePayment

PAYMENTS: dict[str, type[Payment]] = {
    "stripe": StripePayment,
    "lithic": LithicPayment,
    "marqeta": MarqetaPayment,
    "adyen": AdyenPayment,
    "generic": GenericPayment,
}

__all__ = [
    "PAYMENTS", "SCENARIOS", "Action", "Answer", "Delivery", "Payment", "Played", "Shop", "Step",
    "play", "send", "steps",
]  # fmt: skip
