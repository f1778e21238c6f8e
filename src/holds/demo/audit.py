"""The last act: the books balance, and the rows prove it."""

from holds.demo.stage import Stage, money


def close_the_books(stage: Stage) -> None:
    stage.act("The books")
    stage.say("Every movement was a balanced transaction, so each currency sums to zero.")
    trial = stage.get("/v1/trial-balance")
    rows = [[row["account"], money(row["posted"], row["currency"])] for row in trial["accounts"]]
    rows += [[f"total {currency}", money(total, currency)] for currency, total in trial["totals"].items()]
    stage.table(["account", "posted"], rows, figures=1)
    stage.say("`holds verify` works every balance and hold out again from the rows.")
    stage.console.print(f"  {stage.run('verify')}", style="bold green", markup=False, highlight=False)
