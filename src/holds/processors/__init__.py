"""One module per processor: bytes to commands, and outcome to bytes. No SQL, and no money rules."""

from holds.processors.adyen import Adyen
from holds.processors.generic import Generic
from holds.processors.lithic import Lithic
from holds.processors.marqeta import Marqeta
from holds.processors.paystack import Paystack
from holds.processors.protocol import Processor
from holds.processors.stripe import Stripe

PROCESSORS: tuple[type[Processor], ...] = (Stripe, Lithic, Marqeta, Adyen, Generic, Paystack)
