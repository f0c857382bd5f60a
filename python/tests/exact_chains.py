"""Answers on small Markov chains by dense linear algebra with 150 digits."""

import decimal
from decimal import Decimal

import numpy as np

decimal.getcontext().prec = 150
decimal.DefaultContext.prec = 150

exact = np.vectorize(lambda value: Decimal(float(value)), otypes=[object])


def solve(a, b):
    table = np.column_stack([a, b])
    for k in range(len(a)):
        pivot = k + np.argmax(abs(table[k:, k]))
        table[[k, pivot]] = table[[pivot, k]]
        row = table[k] / table[k, k]
        table -= np.outer(table[:, k], row)
        table[k] = row
    return table[:, -1]


def power(p, count):
    result = exact(np.eye(len(p)))
    for digit in bin(count)[2:]:
        result = result @ result @ p if digit == "1" else result @ result
    return result


class Exact:
    """Each answer is a vector with the value from every state."""

    def __init__(self, rates, kind="ctmc"):
        rates = exact(rates)
        if kind == "dtmc":
            rates = rates / rates.sum(axis=1)[:, None]
        np.fill_diagonal(rates, Decimal(0))
        self.q = rates - np.diag(rates.sum(axis=1))
        self.kind = kind
        self.n = len(rates)

    def _evolution(self, q, time):
        one = exact(np.eye(len(q)))
        if self.kind == "dtmc":
            return power(one + q, int(time))
        halvings = 8 + int(abs(q).max() * Decimal(time)).bit_length()
        term = total = one
        for k in range(1, 60):
            term = term @ q * (Decimal(time) / 2**halvings / k)
            total = total + term
        return power(total, 2**halvings)

    def _stopped(self, stop):
        return np.where(stop[:, None], Decimal(0), self.q)

    def _reaching(self, goal, stop):
        edges = self._stopped(stop) > 0
        for _ in range(self.n):
            goal = goal | (edges @ goal)
        return goal

    def _total(self, within, flows):
        values = exact(np.zeros(self.n))
        if within.any():
            values[within] = solve(-self.q[np.ix_(within, within)], flows[within])
        return values

    def transient(self, time, values):
        return self._evolution(self.q, time) @ exact(values)

    def distribution(self, time, start):
        return exact(start) @ self._evolution(self.q, time)

    def cumulative(self, time, values):
        wider = exact(np.zeros((self.n + 1,) * 2))
        wider[:-1] = np.column_stack([self.q, exact(values)])
        return self._evolution(wider, time)[:-1, -1]

    def reach(self, target, avoid, time=None, after=0):
        stop = target | avoid
        if time is None:
            maybe = self._reaching(target, stop) & ~target
            values = self._total(maybe, self.q @ exact(target)) + exact(target)
        else:
            length = Decimal(time) - Decimal(after)
            values = self._evolution(self._stopped(stop), length) @ exact(target)
        if after and self.kind == "dtmc":
            values, after = values + self.q @ values, after - 1
        elif not after:
            return values
        return self._evolution(self._stopped(avoid), after) @ np.where(avoid, Decimal(0), values)

    def reward_to(self, target, values):
        endless = self._reaching(~self._reaching(target, target), target)
        return np.where(endless, Decimal("inf"), self._total(~endless & ~target, exact(values)))

    def limit(self):
        """Row i is the long-run distribution from state i."""
        nowhere = np.zeros(self.n, bool)
        leads = np.array([self._reaching(row, nowhere) for row in np.eye(self.n, dtype=bool)]).T
        limit = exact(np.zeros((self.n, self.n)))
        for members in {
            tuple(row) for row, back in zip(leads, leads.T, strict=True) if all(back >= row)
        }:
            members = np.array(members)
            balance = self.q[np.ix_(members, members)].T.copy()
            balance[0] = Decimal(1)
            shares = solve(balance, exact(np.eye(members.sum())[0]))
            limit[:, members] = np.outer(self.reach(members, nowhere), shares)
        return limit
