"""What the front ends call: every query and command, with the rules that hold for all of them.

`context.py` says who asks and where. `asking.py` runs a query under the rules of `visibility.py`
and `claim_filter.py`. `ingesting.py` has the steps that follow every change of the store.
"""
