"""What the users of each scenario do."""

import random
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import count
from typing import Any

import gevent
from holds.simulator import PAYMENTS, Action, Payment, Step
from locust import task

from loadtests.contention.client import Answer, Client, WrongAnswer, at_once, books, new_key, settings
from loadtests.contention.scenarios import CURRENCY

COPIES = 5
HOLD_LIFE_S = 0.25

_turns = count()


def _price() -> int:
    return 100 + min(int(random.lognormvariate(7.3, 1.0)), 100_000)


class Shopper(Client):
    @task(20)
    def pay(self) -> None:
        if not (hold := self.authorize(self.anyone(), _price())):
            return
        if random.random() < 0.1:
            more = _price()
            if self.post("increment", f"{hold.path}/increment", 402, amount=more).done:
                books.held[hold.account] += more
                hold = hold._replace(amount=hold.amount + more)
        fate = random.random()
        if fate < 0.08:
            self.post("void", f"{hold.path}/void")
            self.close(hold)
        elif fate < 0.9:  # The rest stay open.
            amount = hold.amount if fate < 0.7 else random.randint(50, hold.amount)
            self.post("capture", f"{hold.path}/capture", amount=amount)
            self.close(hold, amount)
            if random.random() < 0.05:
                refund = random.randint(1, amount)
                self.post("refund", f"{hold.path}/refund", amount=refund)
                books.posted[hold.account] += refund
                books.owed[hold.merchant] -= refund

    @task(2)
    def top_up(self) -> None:
        self.deposit(self.anyone(), 20_000)

    @task(3)
    def look(self) -> None:
        what = random.choice(("balance", "summary"))
        self.get(what, f"/v1/accounts/{self.cast.account(self.anyone())}/{what}")


class Scraper(Client):
    @task
    def spend(self) -> None:
        if hold := self.authorize(0, random.choice((1, 60, 100)), allow_partial=random.random() < 0.2):
            self.post("capture", f"{hold.path}/capture")
            self.close(hold, hold.amount)
        elif random.random() < 0.1:
            self.deposit(0, 100)


class Repeater(Client):
    @task
    def pay(self) -> None:
        number = self.anyone()
        self.deposit(number, _price(), self.storm)
        if hold := self.authorize(number, _price(), self.storm):
            self.storm("capture", f"{hold.path}/capture", amount=50, final=False)
            self.storm("void", f"{hold.path}/void")
            self.close(hold, 50)

    def storm(self, name: str, *arguments: Any, **fields: Any) -> Answer:
        answers = at_once(*[partial(self.post, name, *arguments, key=new_key(), **fields)] * COPIES)
        if len({(answer.status, answer.content) for answer in answers}) > 1:
            raise WrongAnswer(f"Copies of one {name} had different answers.")
        if sum(not answer.replayed for answer in answers) > 1:
            raise WrongAnswer(f"Several copies of one {name} were told that they were the first.")
        return answers[0]


class Racer(Client):
    @task
    def race(self) -> None:
        expires_at = datetime.now(UTC) + timedelta(seconds=HOLD_LIFE_S)
        if not (hold := self.authorize(self.anyone(), _price(), expires_at=expires_at)):
            return
        gevent.sleep((expires_at - datetime.now(UTC)).total_seconds() - random.uniform(0, 0.03))
        actions = random.sample(("capture", "void"), 2)
        answers = at_once(*(partial(self.post, action, f"{hold.path}/{action}", 409) for action in actions))
        winners = [action for action, answer in zip(actions, answers, strict=True) if answer.done]
        if len(winners) > 1:
            raise WrongAnswer(f"{hold.path} was both captured and voided.")
        status = self.get("read hold", hold.path).body["status"]
        if status != {"capture": "captured", "void": "voided", "": "expired"}["".join(winners)]:
            raise WrongAnswer(f"{hold.path} is {status}, after {winners or 'neither'} won.")
        self.close(hold, hold.amount if status == "captured" else 0)


class Transferrer(Client):
    @task
    def cross(self) -> None:
        one, other = map(self.cast.account, random.sample(range(self.cast.accounts), 2))
        at_once(partial(self.transfer, one, other), partial(self.transfer, other, one))

    def transfer(self, source: str, destination: str) -> Answer:
        amount = random.randint(1, 1_000)
        fields = {"source": source, "destination": destination, "amount": amount, "currency": CURRENCY}
        answer = self.post("transfer", "/v1/transfers", 402, key=new_key(), **fields)
        if answer.done:
            books.posted[source] -= amount
            books.posted[destination] += amount
        return answer


class Processor(Client):
    """The simulated processor keeps its own account of the payment, and the books follow that."""

    @task
    def pay(self) -> None:
        names = self.environment.parsed_options.processors.split(",")
        number, refund, fate = self.anyone(), 0, random.random()
        payment = PAYMENTS[names[next(_turns) % len(names)]](settings, self.cast.card(number), CURRENCY)
        self.play(payment, Step(Action.ASK, _price()), Step(Action.CONFIRM))
        if payment.held and fate < 0.15:
            self.play(payment, Step(Action.REVERSE))
        elif payment.held and fate < 0.9:
            self.play(payment, Step(Action.CAPTURE, payment.held + random.choice((0, 0, 150)), final=True))
            if fate < 0.3:
                self.play(payment, Step(Action.REFUND, refund := 50))
        books.held[self.cast.account(number)] += payment.held
        books.posted[self.cast.account(number)] += refund - payment.captured

    def play(self, payment: Payment, *steps: Step) -> None:
        for step in steps:
            for delivery in payment.deliveries([step]):
                name = delivery.path.removeprefix("/webhooks/").replace("/", " ")
                send = partial(self.send, name, delivery.path, delivery.body, delivery.headers)
                if delivery.is_question:
                    answer = send([200, 201, 402])
                    payment.answer = payment.hear(answer.status, answer.body)
                else:  # Processors deliver at least once.
                    at_once(*[partial(send, range(200, 300))] * random.choice((1, 1, 1, 2)))


class Settler(Client):
    fixed_count = 2  # So that runs meet each other, too.

    @task
    def settle(self) -> None:
        self.post("settle", "/v1/settlements", 409)
        gevent.sleep(0.3)
