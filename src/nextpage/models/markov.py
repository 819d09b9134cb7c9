"""A first-order Markov chain: what has followed the current page, in proportion. Guess.js uses this.

It abstains on a page that nothing has followed, and answers an empty history with the usual entry pages.
"""

from nextpage.counting.contexts import Ids, Positions, Ranking, rank_longest_match
from nextpage.models.base import Model


class Markov(Model):
    name = "markov"

    def _rank(self, page: Ids, starts: Positions, stops: Positions, ranking: Ranking) -> None:
        rank_longest_match(self.tree.store, page, starts, stops, 1, ranking)
