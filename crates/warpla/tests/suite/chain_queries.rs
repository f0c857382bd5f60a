//! Answers on Markov chains against closed forms. Each must lie within the error that it states.

use warpla::markov::{Answer, Builder, Chain, Kind, Measure, Method, Set};
use warpla::{Device, Error, gallery};

use crate::chains::{self, Move, builder, chain, choice};
use crate::machine::{devices, has_real_gpu};

#[track_caller]
fn check(answer: warpla::Result<Answer>, expected: f64) -> Answer {
    let answer = answer.unwrap();
    // The closed forms have rounding errors of their own.
    let is_within = (answer.value - expected).abs() <= answer.error + 2e-14 * expected.abs();
    assert!(is_within || answer.value == expected, "{answer:?} for {expected}");
    assert!(answer.error <= 1e-6 * answer.value.abs() + 1e-250, "{answer:?}");
    answer
}

#[track_caller]
fn check_each(answers: warpla::Result<Vec<Answer>>, expected: &[f64]) {
    let answers = answers.unwrap();
    assert_eq!(answers.len(), expected.len());
    for (answer, &expected) in answers.into_iter().zip(expected) {
        check(Ok(answer), expected);
    }
}

#[track_caller]
fn check_distribution(answer: Answer<warpla::Array<f64>>, expected: &[f64]) {
    let found = answer.value.to_vec().unwrap();
    let distance: f64 = found.iter().zip(expected).map(|(a, b)| (a - b).abs()).sum();
    assert!(distance <= answer.error + 1e-14 && answer.error <= 1e-6, "{distance} in {answer:?}");
    assert!(found.len() == expected.len() && found.iter().all(|&chance| chance >= 0.0));
}

fn within(states: &[usize]) -> Measure<'_> {
    Measure::target(states)
}

fn queue(last: usize, up: f64, down: f64) -> Vec<Move> {
    (0..last).flat_map(|k| [(k, k + 1, up), (k + 1, k, down)]).collect()
}

/// The host shim takes long over many steps of thousands of states.
fn fast_devices() -> Vec<Device> {
    if has_real_gpu() { devices() } else { vec![Device::CPU] }
}

#[test]
fn nearly_separate_pairs() {
    for (device, e) in
        devices().into_iter().flat_map(|device| [1e-6, 1e-9, 1e-200].map(|e| (device, e)))
    {
        let moves =
            [(0, 1, 1.0), (1, 0, 1.0), (2, 3, 1.0), (3, 2, 1.0), (1, 2, e), (3, 0, 2.0 * e)];
        let chain = chain(device, Kind::Ctmc, 4, &moves);
        check(chain.query().steady_state(within(&[0, 1])), (2.0 + e) / (3.0 + 2.0 * e));
    }
}

#[test]
fn the_walk_that_fools_value_iteration() {
    for (device, n) in devices().into_iter().flat_map(|device| [5, 100, 900].map(|n| (device, n))) {
        let mut moves = vec![(n, n - 1, 0.7), (n, n + 1, 0.3), (0, 0, 1.0), (2 * n, 2 * n, 1.0)];
        for k in 1..n {
            moves.extend([(k, k - 1, 0.5), (k, n, 0.5), (n + k, n + k + 1, 0.5), (n + k, n, 0.5)]);
        }
        let mut builder = builder(Kind::Dtmc, 2 * n + 1, &moves).unwrap();
        builder.initial_state(n).unwrap();
        let chain = builder.build(choice(device)).unwrap();
        check(chain.query().reach(&[0][..], None), 0.7);
        check(chain.query().steady_state(within(&[0])), 0.7);
        check(chain.query().time_to(&[0, 2 * n][..]), 3.0 * 2f64.powi(n as i32 - 1) - 2.0);
        check(chain.query().time_to(&[0][..]), f64::INFINITY);
    }
}

#[test]
fn periodic_and_reducible_chains() {
    for device in devices() {
        let periodic =
            chain(device, Kind::Dtmc, 3, &[(0, 1, 1.0), (2, 1, 1.0), (1, 0, 0.5), (1, 2, 0.5)]);
        check_distribution(periodic.query().steady_distribution().unwrap(), &[0.25, 0.5, 0.25]);
        check_each(periodic.query().transient(&[3.0, 0.0, 2.0], within(&[0])), &[0.0, 1.0, 0.5]);
        check_each(
            periodic.query().cumulative(&[0.0, 1.0, 3.0], &[2.0, 0.0, 0.0][..]),
            &[0.0, 2.0, 3.0],
        );

        let moves = [(0, 1, 1.0), (0, 3, 3.0), (1, 2, 2.0), (2, 1, 6.0), (3, 3, 1e9)];
        let steps = [4, 5].map(|count| {
            let chain = chain(device, Kind::Ctmc, 4, &moves[..count]);
            let query = chain.query();
            check_distribution(query.steady_distribution().unwrap(), &[0.0, 0.1875, 0.0625, 0.75]);
            assert_eq!(check(query.time_to(&[3][..]), f64::INFINITY).method, Method::Graph);
            assert_eq!(check(query.reach(&[1, 3][..], None), 1.0).method, Method::Graph);
            assert_eq!(check(query.reach(&[2][..], Some(Set::States(&[1]))), 0.0).error, 0.0);
            query.transient(&[1.0], within(&[3])).unwrap()[0].steps
        });
        assert_eq!(steps[0], steps[1]);
    }
}

#[test]
fn times_in_any_order_and_tiny_answers() {
    for device in devices() {
        let one_move = chain(device, Kind::Ctmc, 2, &[(0, 1, 6.0)]);
        let spent = [0.1, 0.0, 1e-30].map(|t: f64| -(-6.0 * t).exp_m1() / 6.0);
        check_each(one_move.query().cumulative(&[0.1, 0.0, 1e-30], &[1.0, 0.0][..]), &spent);
        check_distribution(
            one_move.query().transient_distributions(&[0.0]).unwrap().remove(0),
            &[1.0, 0.0],
        );

        let (pair, times) =
            (chain(device, Kind::Ctmc, 2, &queue(1, 1.0, 2.0)), [100.0, 101.0, 0.0, 0.5]);
        let first = times.map(|t: f64| (2.0 + (-3.0 * t).exp()) / 3.0);
        check_each(pair.query().transient(&times, within(&[0])), &first);
        for (answer, first) in
            pair.query().transient_distributions(&times).unwrap().into_iter().zip(first)
        {
            check_distribution(answer, &[first, 1.0 - first]);
        }

        let line = chain(device, Kind::Ctmc, 61, &queue(60, 1.0, 0.0));
        check_each(line.query().reach_within(&[1.0], &[50][..], None), &[1.2337508979097351e-65]);
    }
    for device in fast_devices() {
        let line = chain(device, Kind::Ctmc, 1001, &queue(1000, 1.0, 0.0));
        check_each(line.query().transient(&[1000.0], within(&[1000])), &[0.5042052441802155]);
    }
}

#[test]
fn a_small_stiff_chain_is_squared() {
    let device = *devices().last().unwrap();
    let chain = chain(device, Kind::Ctmc, 3, &[(0, 1, 1000.0), (1, 0, 1000.0), (1, 2, 1e-4)]);
    check_each(chain.query().transient(&[1e4, 1e12], within(&[2])), &[0.393469317542467, 1.0]);
    check(chain.query().time_to(&[2][..]), 20000.001);
    assert!(matches!(chain.query().transient(&[1e40], within(&[2])), Err(Error::NotConverged(_))));

    let moves = [(0, 1, 2e-4), (1, 2, 3600.0), (1, 3, 1e-4), (2, 0, 0.25), (2, 3, 1e-4)];
    let unit = chains::chain(device, Kind::Ctmc, 4, &moves);
    let failed = unit.query().transient(&[8760.0, 262_800.0], within(&[3])).unwrap();
    for (answer, expected) in failed.into_iter().zip([0.0006994448594695673, 0.02078098252503564]) {
        assert_eq!(check(Ok(answer), expected).method, Method::Squaring);
        assert!(answer.error_is_bound && answer.steps < 40);
    }
}

#[test]
fn a_large_stiff_chain_takes_implicit_steps() {
    // The last queue is slow, and is a two-state chain of its own.
    let queues = Queues { side: 2, rates: [vec![(1e3, 2e3); 12], vec![(1e-6, 3e-6)]].concat() };
    let times = [1e6, 3e5, 1e-4, 1e9];
    let busy = times.map(|t: f64| -(-4e-6 * t).exp_m1() / 4.0);
    for device in fast_devices() {
        let chain = queues.chain(device);
        let answers = chain.query().transient(&times, within(&queues.last_at(1))).unwrap();
        let methods: Vec<_> = answers.iter().map(|answer| answer.method).collect();
        assert_eq!(
            methods,
            [Method::Implicit, Method::Implicit, Method::Uniformization, Method::Implicit]
        );
        assert!(!answers[0].error_is_bound && answers[3].steps < 500);
        check_each(Ok(answers), &busy);
        check_each(
            chain.query().reach_within(&[1e6], &queues.last_at(1)[..], None),
            &[-(-1f64).exp_m1()],
        );
    }
}

#[test]
fn all_starts_at_once_and_one_for_each_query() {
    for device in devices() {
        let chain =
            chain(device, Kind::Ctmc, 5, &[(1, 0, 1.0), (1, 2, 3.0), (2, 3, 2.0), (3, 2, 6.0)]);
        let all = chain.query().all_states();
        let shares = all.steady_state(within(&[3])).unwrap();
        let times = all.time_to(&[2][..]).unwrap();
        let soon = all.reach_within(&[0.5], &[2][..], None).unwrap().remove(0);
        let expected = [0.0, -0.75 * (-2f64).exp_m1(), 1.0, -(-3f64).exp_m1(), 0.0];
        for (state, soon_there) in expected.into_iter().enumerate() {
            let own = chain.starting_at(state).unwrap();
            let share = [0.0, 0.1875, 0.25, 0.25, 0.0][state];
            check(own.query().steady_state(within(&[3])), share);
            assert!((shares.value.values[state] - share).abs() <= shares.error);
            assert!((soon.value.values[state] - soon_there).abs() <= soon.error);
        }
        assert_eq!(
            times.value.values,
            [f64::INFINITY, f64::INFINITY, 0.0, 1.0 / 6.0, f64::INFINITY]
        );
        let mixed = chain.starting_from(&[0.5, 0.5, 0.0, 0.0, 0.0]).unwrap();
        check(mixed.query().reach(&[3][..], None), 0.375);
    }
}

#[test]
fn a_visit_within_an_interval() {
    for device in devices() {
        // The chain is in state 1 from its first move to its second.
        let line = chain(device, Kind::Ctmc, 3, &[(0, 1, 1.0), (1, 2, 1.0)]);
        let between = line.query().reach_between(1.0, &[1.0, 3.0, f64::INFINITY], &[1][..], None);
        let e = |time: f64| (-time).exp();
        check_each(between, &[e(1.0), 2.0 * e(1.0) - e(3.0), 2.0 * e(1.0)]);
        let fresh = line.query().reach_between(1.0, &[3.0], &[1][..], Some(Set::States(&[1])));
        check_each(fresh, &[e(1.0) - e(3.0)]);
        let empty = line.query().reach_between(2.0, &[1.0], &[1][..], None);
        assert!(empty.unwrap_err().to_string().contains("is empty"));
    }
}

#[test]
fn a_long_chain_of_stages_is_solved_in_order() {
    // Each stage is passed with probability 1 − 2⁻²⁰, and every third one is a loop of two states.
    let (stages, lost) = (60_000, 0.5f64.powi(20));
    let mut moves = Vec::new();
    for stage in 0..stages {
        moves.extend([(stage, stage + 1, 1.0 - lost), (stage, stages + 1, lost)]);
        if stage % 3 == 0 {
            moves.extend([
                (stage, stages + 2 + stage / 3, 5.0),
                (stages + 2 + stage / 3, stage, 7.0),
            ]);
        }
    }
    for device in fast_devices() {
        let chain = chain(device, Kind::Ctmc, stages + 2 + stages / 3, &moves);
        let passed = (stages as f64 * (-lost).ln_1p()).exp();
        let answer = check(chain.query().reach(&[stages][..], None), passed);
        assert!(answer.method == Method::Elimination && answer.error_is_bound);
        let mut ends = vec![0.0; chain.states()];
        ends[stages..stages + 2].copy_from_slice(&[passed, 1.0 - passed]);
        check_distribution(chain.query().steady_distribution().unwrap(), &ends);
    }
}

#[test]
fn rare_events_of_a_nearly_decomposable_chain() {
    let chain = gallery::chain("ncd:60").unwrap().build(choice(Device::CPU)).unwrap();
    let empty = check(chain.query().steady_state(Measure::target("empty")), 2.916369282514174e-101);
    assert!(empty.error_is_bound);
}

#[test]
fn rare_states_keep_their_digits() {
    let short = chain(Device::CPU, Kind::Ctmc, 101, &queue(100, 1.0, 10.0));
    let shares = short.query().steady_distribution().unwrap().value.to_vec().unwrap();
    assert!(
        (0..).zip(shares).all(|(k, share)| (share / (0.9 * 10f64.powi(-k)) - 1.0).abs() < 1e-12)
    );
    check(short.query().time_to(&[20][..]), 1.234567901234568e19);

    // Two wells, with shares of 1e-1000 between them: beyond the range of a double.
    let rise = |k: usize| if k < 1000 { (1.0, 10.0) } else { (10.0, 1.0) };
    let moves: Vec<_> =
        (0..2000).flat_map(|k| [(k, k + 1, rise(k).0), (k + 1, k, rise(k).1)]).collect();
    let wells = chain(Device::CPU, Kind::Ctmc, 2001, &moves);
    check(wells.query().steady_state(within(&[2000])), 0.45);
    assert!(
        wells.query().time_to(&[2000][..]).unwrap_err().to_string().contains("beyond the range")
    );
    let between = wells.query().steady_state(within(&[1000])).unwrap();
    assert!(between.value == 0.0 && between.error > 0.0 && between.error < 1e-250);
}

#[test]
fn rewards_that_cancel() {
    let mut walk = builder(Kind::Ctmc, 5, &queue(4, 1.0, 1.0)).unwrap();
    walk.initial_state(2).unwrap().reward("position", |state| state as f64 - 2.0);
    let walk = walk.build(choice(Device::CPU)).unwrap();
    let (query, position) = (walk.query(), Measure::reward("position"));
    let mut answers = query.transient(&[0.0, 3.0], position).unwrap();
    answers.extend(query.cumulative(&[3.0], "position").unwrap());
    answers.extend([
        query.steady_state(position).unwrap(),
        query.reward_to(&[0, 4][..], "position").unwrap(),
    ]);
    assert!(
        answers.iter().all(|answer| answer.value.abs() <= answer.error && answer.error < 1e-11)
    );
}

#[test]
fn costs_are_as_good_as_gains() {
    let chain = chain(Device::CPU, Kind::Ctmc, 13, &queue(12, 1.0, 10.0));
    let [gains, costs] = [1.0, -1.0].map(|sign| {
        let values: Vec<_> = (0..13).map(|k| sign * f64::from(k >= 6)).collect();
        chain.query().transient(&[1000.0], Measure::reward(&values[..])).unwrap()[0]
    });
    assert_eq!((gains.value, gains.error), (-costs.value, costs.error));
}

#[test]
fn the_scale_of_rates_and_rewards_does_not_matter() {
    for (rate, worth) in [(1e170, 1e170), (1e-170, 1e-170), (1e-40, 1e-290), (1e-160, 1e160)] {
        let fork = chain(Device::CPU, Kind::Ctmc, 3, &[(0, 1, rate), (0, 2, rate)]);
        check(
            fork.query().steady_state(Measure::reward(&[0.0, worth, 3.0 * worth][..])),
            2.0 * worth,
        );
    }
}

#[test]
fn states_that_cannot_be_reached_cost_no_steps() {
    for device in devices() {
        let chain = chain(device, Kind::Ctmc, 4, &[(0, 1, 1.0), (2, 3, 1e12)]);
        check_each(chain.query().transient(&[1.0], within(&[1])), &[-(-1f64).exp_m1()]);
        assert_eq!(
            chain.query().reach_within(&[1e15], "3", None).unwrap()[0].method,
            Method::Graph
        );
    }
}

#[test]
fn large_groups_with_one_weak_move_each() {
    // Each group is a union of rings, and so is uniform within itself.
    let (size, weak) = (10_007, 1e-10);
    let group = |first: usize| {
        let rings = move |k: usize| {
            [1, 100, 3333].map(|hop| (first + k, first + (k * hop + 1) % size, 1.0))
        };
        (0..size).flat_map(rings)
    };
    let mut joined: Vec<_> = group(0).chain(group(size)).collect();
    joined.extend([(5, size, weak), (size + 5, 0, 3.0 * weak)]);
    let leaking: Vec<_> = group(0).chain([(5, size, weak), (5, size + 1, 3.0 * weak)]).collect();
    for device in fast_devices() {
        let first: Vec<_> = (0..size).collect();
        let share =
            chain(device, Kind::Ctmc, 2 * size, &joined).query().steady_state(within(&first));
        assert!((share.unwrap().value - 0.75).abs() < 1e-6);
        let ends =
            chain(device, Kind::Ctmc, size + 2, &leaking).query().steady_distribution().unwrap();
        assert_eq!(ends.method, Method::Iteration);
        check_distribution(ends, &[&vec![0.0; size][..], &[0.25, 0.75]].concat());
    }
}

/// Independent queues of `side` lengths each, whose long-run shares are a product.
struct Queues {
    side: usize,
    /// The rates up and down.
    rates: Vec<(f64, f64)>,
}

impl Queues {
    fn states(&self) -> usize {
        self.side.pow(self.rates.len() as u32)
    }

    fn chain(&self, device: Device) -> Chain {
        let mut builder = Builder::new(Kind::Ctmc, self.states()).unwrap();
        let moves = |state: usize, moves: &mut warpla::markov::Moves| {
            for (&(up, down), stride) in self.rates.iter().zip((0..).map(|k| self.side.pow(k))) {
                let length = state / stride % self.side;
                if length + 1 < self.side {
                    moves.to(state + stride, up);
                }
                if length > 0 {
                    moves.to(state - stride, down);
                }
            }
        };
        builder.add_states(moves).unwrap();
        builder.build(choice(device)).unwrap()
    }

    fn share(&self, state: usize) -> f64 {
        let factor = |(&(up, down), k): (&(f64, f64), u32)| {
            let weight = |length: usize| (up / down).powi(length as i32);
            weight(state / self.side.pow(k) % self.side) / (0..self.side).map(weight).sum::<f64>()
        };
        self.rates.iter().zip(0..).map(factor).product()
    }

    /// The states in which the last queue has this length.
    fn last_at(&self, length: usize) -> Vec<usize> {
        let stride = self.states() / self.side;
        (length * stride..(length + 1) * stride).collect()
    }

    /// For the last queue to grow from empty to this length.
    fn time_to(&self, length: usize) -> f64 {
        let (up, down) = self.rates[self.rates.len() - 1];
        (0..length).map(|k| (0..=k).map(|j| (down / up).powi(j as i32) / up).sum::<f64>()).sum()
    }
}

#[test]
fn large_stiff_chains_are_iterated_on_and_verified() {
    let kinds = [
        Queues { side: 24, rates: vec![(1.0, 2.0), (3.0, 1.0), (1e-9, 2e-9)] },
        Queues { side: 128, rates: vec![(1.0, 1.01), (1.0, 1.0)] },
        Queues { side: 24, rates: vec![(500.0, 1.0), (0.3, 0.4), (1.0, 16.0)] },
    ];
    for (device, queues) in
        fast_devices().into_iter().flat_map(|device| kinds.iter().map(move |kind| (device, kind)))
    {
        let (chain, last) = (queues.chain(device), queues.side - 1);
        let (query, full) = (chain.query(), queues.last_at(last));
        let share =
            check(query.steady_state(within(&full)), full.iter().map(|&k| queues.share(k)).sum());
        let time = check(query.time_to(&full[..]), queues.time_to(last));
        assert!(
            [share, time]
                .iter()
                .all(|answer| answer.method == Method::Iteration && answer.error_is_bound)
        );
        let shares: Vec<_> = (0..queues.states()).map(|state| queues.share(state)).collect();
        check_distribution(query.steady_distribution().unwrap(), &shares);
    }
}

#[test]
fn a_large_ruin_problem() {
    // A walk with a drift between two absorbing walls, beside a queue that does not matter.
    let (width, side, start) = (100, 101, 10);
    let mut moves = Vec::new();
    for (level, k) in (0..side).flat_map(|level| (0..width).map(move |k| (level, k))) {
        let state = level * width + k;
        moves.push((state, level * width + (k + 1) % width, 5.0));
        if level % (side - 1) != 0 {
            moves.extend([(state, state + width, 1.0), (state, state - width, 1.25)]);
        }
    }
    let wins = |from: i32| (1.25f64.powi(from) - 1.0) / (1.25f64.powi(100) - 1.0);
    let (top, mut initial) =
        (((side - 1) * width..side * width).collect::<Vec<_>>(), vec![0.0; side * width]);
    (initial[start * width], initial[(start + 1) * width + 7], initial[0]) = (0.5, 0.25, 0.25);
    let won = 0.5 * wins(10) + 0.25 * wins(11);
    for device in fast_devices() {
        let mut builder = builder(Kind::Ctmc, side * width, &moves).unwrap();
        builder.initial_distribution(&initial).unwrap();
        let chain = builder.build(choice(device)).unwrap();
        assert_eq!(check(chain.query().reach(&top[..], None), won).method, Method::Iteration);
        check(chain.query().steady_state(within(&top[..25])), won / 4.0);
        let ends =
            |state: usize| [1.0 - won, 0.0, won][(state / width).div_ceil(side - 2)] / width as f64;
        let shares: Vec<_> = (0..side * width).map(ends).collect();
        check_distribution(chain.query().steady_distribution().unwrap(), &shares);
    }
}

#[test]
fn mutex_has_its_product_form() {
    for (device, (n, most)) in
        fast_devices().into_iter().flat_map(|device| [(12, 12), (16, 8)].map(|size| (device, size)))
    {
        // The sums of the products of 1/i² over the sets of each size.
        let mut sums = vec![0.0; most + 1];
        sums[0] = 1.0;
        for i in 1..=n {
            (1..=most).rev().for_each(|size| sums[size] += sums[size - 1] / f64::from(i * i));
        }
        let chain =
            gallery::chain(&format!("mutex:{n}:{most}")).unwrap().build(choice(device)).unwrap();
        let total: f64 = sums.iter().sum();
        check(chain.query().rtol(1e-10).steady_state(Measure::target("empty")), 1.0 / total);
        check(chain.query().steady_state(Measure::target("full")), sums[most] / total);
    }
}

/// Also covers iteration on the host shim, with a chain that is just large enough to stay on a GPU.
pub fn run_every_kernel(device: Device) {
    (1..8).for_each(|seed| chains::check_product(device, seed, 300, 400));
    let pair = chain(device, Kind::Ctmc, 2, &queue(1, 1.0, 1.0));
    let moved = -(-2f64).exp_m1() / 2.0;
    check_each(pair.query().transient(&[1.0], within(&[1])), &[moved]);
    check_distribution(
        pair.query().transient_distributions(&[1.0]).unwrap().remove(0),
        &[1.0 - moved, moved],
    );
    let queues = Queues { side: 17, rates: vec![(1.0, 2.0), (2.0, 3.0), (2e-4, 1e-4)] };
    let chain = queues.chain(device);
    let shares: Vec<_> = (0..queues.states()).map(|state| queues.share(state)).collect();
    let answer = check(chain.query().steady_state(within(&[4624])), shares[4624]);
    let time = check(chain.query().time_to(&queues.last_at(16)[..]), queues.time_to(16));
    assert_eq!([answer.method, time.method], [Method::Iteration; 2]);
    check_distribution(chain.query().steady_distribution().unwrap(), &shares);
}
