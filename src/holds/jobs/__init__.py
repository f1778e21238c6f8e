"""Who runs background work, and when."""

from holds.inbox.retrying import retry_parked
from holds.jobs.audit_archive import archive_audit_log
from holds.jobs.daily import finish_reconciling, settle_daily
from holds.jobs.election import Job
from holds.jobs.expiry import release_expired
from holds.jobs.new_merchants import pay_new_merchants
from holds.jobs.overdrafts import forget_repaid
from holds.jobs.readings import take_readings

JOBS = (
    Job("audit archive", archive_audit_log, 3600.0),
    Job("expiry", release_expired, 0.5),
    Job("inbox", retry_parked, 0.5),
    Job("new merchants", pay_new_merchants, 1.0),
    Job("overdrafts", forget_repaid, 60.0),
    Job("readings", take_readings, 15.0),
    Job("settlement", settle_daily, 10.0),
    Job("reconciliation", finish_reconciling, 10.0),
)
