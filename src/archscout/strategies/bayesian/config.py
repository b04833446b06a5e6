"""Every tuned number of the default search. One set serves all spaces; an ablation passes another."""

# The defaults are frozen, and so can be shared.
# ruff: noqa: RUF009

from dataclasses import dataclass, replace

from archscout.features.blocks import FeatureConfig
from archscout.features.priors import SHIPPED_PRIORS, Priors
from archscout.predictors.curves import CurveConfig
from archscout.predictors.gp import Prior, Trend
from archscout.predictors.transforms import SearchTransform


def _kernel_prior(priors: Priors) -> Prior:
    return Prior(distance=priors.distance, linear=priors.linear, noise=priors.noise)


@dataclass(frozen=True, kw_only=True)
class SearchConfig:
    """The numbers of `BayesianSearch` and of early stopping. Scores are meant as standardised targets.

    Examples:
        >>> SearchConfig(optimism=1.0, prior=Prior(noise=0.1)).prior.noise
        0.1
    """

    # The parts that other packages share, each with its own reasons.
    features: FeatureConfig = FeatureConfig()
    transform: SearchTransform = SearchTransform()
    prior: Prior = _kernel_prior(SHIPPED_PRIORS)
    curves: CurveConfig = CurveConfig()

    # The initial design.
    design_size: int = 2
    """Full trainings asked for before a surrogate is fitted. The prior is informative, so few are needed."""
    blind_design_size: int = 5
    """The same where nothing is known of the space, and a surrogate of so few results would follow their noise."""
    blind_below: float = 0.3
    """The spread of the prior's log odds under which nothing counts as known."""
    design_pool: int = 30
    """Candidates where nothing is known. The most novel of all networks would be a freak, so few compete."""
    alike_trials: int = 1
    """Trials that go to chains whose layers are all alike: strong baselines, which chance almost never draws."""
    design_odds: float = 0.5
    """The worth of the prior's log odds."""
    size_while_failing: float = -0.2
    """The worth of size while most trials fail. The promising networks are large, which is the likeliest reason."""
    opening_size: float = -0.5
    """The size to begin at, in standard deviations, when a cost is limited but is only known after training."""
    opening_size_weight: float = 2.0
    """The penalty on the squared distance from that size. It outweighs the prior's liking for large networks."""
    design_novelty: float = 2.0
    """The worth of a standard deviation, which keeps the first trials apart."""
    design_jitter: float = 0.07
    """The scale of the noise that makes seeds start differently."""

    # Maximising the acquisition function. These trade its maximum against the time of an ask.
    random_candidates: int = 300
    """Drawn from the whole space, so that no region is out of reach."""
    neighbours_of_results: int = 500
    """One step from the best results, where an improvement is likeliest."""
    climbs: int = 3
    """Rounds of local search from the best candidates."""
    neighbours_per_climb: int = 250
    """Enough to see most steps from each parent."""
    parents: int = 8
    """Starting points, so that one local maximum does not take every step. A front gets more."""
    hinted_candidates: int = 64
    """Hints may take a moment each, so only this many candidates get them."""

    # The surrogates.
    max_rows: int = 256
    """Trials in a surrogate, whose cost is their cube."""
    fit_rows: int = 100
    """Trials on which hyperparameters are fitted, which takes a factorisation at each step."""
    refit_always_below: int = 12
    """Among fewer trials than this, each one moves the hyperparameters."""
    refit_growth: int = 10
    """Later they are refitted when the trials have grown by one part in this many."""
    refit_interval: tuple[int, int] = (3, 20)
    """The fewest and most trials between refits: neither wasteful nor stale."""

    # The acquisition function.
    optimism: float = 1.0
    """Scales the spread of predictions. More explores more, which costs more trainings than it saves."""
    front_optimism: float = 1.2
    """The same for several objectives, where the whole front must be covered."""
    infeasible_score_weight: float = 0.1
    """Until a trial meets the constraints, meeting them comes first and the score only breaks ties."""
    near_repeat_discount: float = 0.8
    """The power of the discount where the variance is no more than the noise, and a training teaches little."""
    caution: float = 2.0
    """The power of the chance of success, for each failure so far. It must grow, since a region that always fails
    never disappoints the surrogate of the score, and so looks better and better beside the rest."""
    max_caution: float = 40.0
    """Past this, failures that strike at random would end all exploration."""

    # The prior's odds multiply the acquisition function, as in piBO (Hvarfner et al. 2022).
    odds_power: float = 0.6
    """Their power at the start. What marks the very best networks shows only faintly in the surrogate's mean."""
    odds_halving: float = 6.0
    """The number of results after which that power has halved."""
    corner_penalty: float = 3.0
    """Off the log odds, at the start, for each setting at an end of its range that its role does not favour.
    One such setting is free, since a range often stops short of the best value."""
    size_while_too_costly: float = -1.0
    """The worth of size until a trial meets the limits. A model of a few costs is vague far below them all."""
    baseline_pull: float = 4.0
    """How much lower the log odds are at a random network than at an enqueued one that leads the results."""
    untested_standing: float = 0.3
    """The share of that pull before there is a result to compare it with, since a baseline may be poor."""

    # The prior mean: slopes that the results may confirm, flatten or reverse.
    promise: Trend = Trend(0.5, 0.3)
    """What the roles of the parts lead one to expect. It is wide enough for a few results to overturn."""
    size: Trend = Trend(0.0, 0.25)
    """Whether larger is better varies from task to task, apart from the rest of the promise."""
    size_of_cost: Trend = Trend(-0.7, 0.1)
    """A cost, which is modelled negated, grows with the size."""
    promise_beside_sources: Trend = Trend(0.4, 0.1)
    """An earlier study has allowed for the promise already, but may mislead."""
    source: Trend = Trend(0.6, 0.2)
    """Shared among the earlier studies, and wide enough for one that misleads to be discounted soon."""
    hint: Trend = Trend(0.0, 0.4)
    """A hint may point either way, and strongly."""
    hint_missing: Trend = Trend(0.0, 0.05)
    """That a hint has no value seldom says much."""
    side_trend: Trend = Trend(0.0, 0.1)
    """What predicts the score has no known bearing on other metrics or on failure."""
    source_rows: int = 300
    """Results modelled of each earlier study, since every candidate is compared with them all."""
    source_fit_steps: int = 25
    """An earlier study is fitted once and from a cold start, so it gets more steps."""
    source_favourites: int = 8
    """Each earlier study's best networks, which open the search: enough that some pass the rules."""

    # Early stopping and multi-fidelity. Costs are shares of a whole training.
    stages: tuple[float, ...] = (0.04, 0.1, 0.2, 0.4)
    """Where a training may be stopped. A curve tells about as much with each doubling of its length.
    A later stop would save little, and lose the final score."""
    wait_for_shape: float = 0.15
    """Before this share of its training, a rising curve with too few reports to show its shape goes on."""
    steeper: float = 1.1
    """A slow starter rises at least this many times as fast as the complete trials did at the same point."""
    trust: float = 0.5
    """The log Bayes factor by which a stage must be seen to tell of the end, before trials are stopped there."""
    trust_from: tuple[float, float] = (1, 3.5)
    """That demand grows from nothing between these numbers of complete trials, unless their curves rise late."""
    doubt: float = 0.02
    """The chance that a network's early scores mislead. As other gains dwindle, this has slow starters finished."""
    start: float = 0.02
    """The cost of starting a trial, however soon it is stopped."""
    counted_start: float = 3.0
    """The same under a budget of trainings. A stop saves time there, but gives none of the budget back."""
    patience: float = 0.5
    """A trial is stopped when its index has fallen to this share. Less than all, since going back to it costs more."""
    dead_heat: float = 0.02
    """A trial goes on if it trails the best one by less than this share of what that one still had to gain."""
    finalists: int = 6
    """The untried candidates, and as many partial trials, whose index is worked out."""
    ladder_design: int = 4
    """Short schedules before the first network is promoted."""
    last_chance: float = 0.02
    """Once every network has been tried, a partial trial is finished if it has this chance of being the best."""

    # Cost.
    cost_spread: tuple[float, float] = (0.35, 0.6)
    """Gains are divided by a power of the cost, which rises from 0 to 1 between these standard deviations of its log.
    Expected gains are too rough for costs that are much alike to overrule them."""
    negligible_share: float = 0.1
    """This share of all that has been spent is added to each cost. So cheap trials come first, and cost counts for
    less and less as the search goes on, whatever its budget."""
    chance_in_time: float = 0.25
    """No trial starts with less chance than this of ending within the budget of time."""

    def with_priors(self, priors: Priors) -> SearchConfig:
        """The same search with other learned priors."""
        return replace(self, features=replace(self.features, priors=priors), prior=_kernel_prior(priors))


DEFAULT_CONFIG = SearchConfig()
