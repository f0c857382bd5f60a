//! The elements of a vector that a rank needs from others: its *ghosts*.

use crate::group::{Group, partners};
use crate::primitives::vector;
use crate::sparse::Permutation;
use crate::{Array, Device, Result, Scalar, View, ViewMut, cpu};

pub(super) struct Halo {
    group: Group,
    /// The own rows that others need, rank by rank.
    outgoing: Array<u32>,
    /// Ranks, and how many elements.
    sends: Vec<(usize, usize)>,
    receives: Vec<(usize, usize)>,
    pub ghosts: usize,
}

/// Sorted rows, as a list for each owner.
pub(super) fn by_owner(group: &Group, rows: &[u32]) -> Vec<Vec<u32>> {
    let mut lists = vec![Vec::new(); group.size()];
    rows.iter().for_each(|&row| lists[group.owner_of(row as usize)].push(row));
    lists
}

impl Halo {
    /// For these rows of other ranks, which are sorted.
    pub fn new(group: &Group, ghosts: &[u32], device: Device) -> Result<Self> {
        let (wanted, first) = (by_owner(group, ghosts), group.own_rows().start as u32);
        let asked = group.all_to_all(&wanted)?;
        let outgoing: Vec<_> = asked.iter().flatten().map(|row| row - first).collect();
        Ok(Self {
            group: group.clone(),
            outgoing: Array::from(outgoing).into_device(device)?,
            sends: partners(asked.iter().map(Vec::len)),
            receives: partners(wanted.iter().map(Vec::len)),
            ghosts: ghosts.len(),
        })
    }

    /// The same for vectors whose own part is in another order.
    pub fn renumbered(&self, order: &Permutation) -> Result<Self> {
        let outgoing = vector::gather(order.new_of_old.view(), self.outgoing.view())?;
        let (sends, receives) = (self.sends.clone(), self.receives.clone());
        Ok(Self { group: self.group.clone(), outgoing, sends, receives, ghosts: self.ghosts })
    }

    /// The ghosts of `x`. They travel through the host while `meanwhile` runs.
    pub fn fetch<T: Scalar>(
        &self,
        x: View<T>,
        meanwhile: impl FnOnce() -> Result<()>,
    ) -> Result<Array<T>> {
        let outgoing = vector::gather(x, self.outgoing.view())?.into_device(Device::CPU)?;
        let mut ghosts = cpu::zeros(self.ghosts)?;
        self.group.exchange(
            (&self.sends, outgoing.host()),
            (&self.receives, &mut ghosts),
            meanwhile,
        )?;
        Array::from(ghosts).into_device(x.device())
    }

    /// The other way: adds each ghost to the element of `y` that its owner has, in rank order.
    pub fn add_back<T: Scalar>(&self, ghosts: &[T], mut y: ViewMut<T>) -> Result<()> {
        let mut returned = cpu::zeros(self.outgoing.len())?;
        self.group.exchange((&self.receives, ghosts), (&self.sends, &mut returned), || Ok(()))?;
        let returned = Array::from(returned).into_device(y.device())?;
        let (mut terms, mut rows) = (returned.view(), self.outgoing.view());
        self.sends.iter().try_for_each(|&(_, len)| {
            add_at(terms.split_off(len), rows.split_off(len), y.view_mut())
        })
    }
}

/// `y[rows[i]] += terms[i]`, for distinct rows.
pub(super) fn add_at<T: Scalar>(terms: View<T>, rows: View<u32>, y: ViewMut<T>) -> Result<()> {
    let mut sums = vector::gather(y.view(), rows)?;
    vector::scale_and_add(terms, 1.0, sums.view_mut())?;
    vector::scatter(sums.view(), rows, y)
}
