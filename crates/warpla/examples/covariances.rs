//! The inverse of a 3 x 3 colour covariance for each pixel, as a background model needs.

use warpla::Result;
use warpla::batched::Batch;

const PIXELS: usize = 320 * 240;
const DEAD_PIXEL: usize = 1234;

pub(crate) fn main() -> Result<()> {
    let covariance = |pixel: usize, row: usize, column: usize| {
        let noise = if pixel == DEAD_PIXEL { 0.0 } else { 1.0 + (pixel % 320) as f32 / 100.0 };
        noise * if row == column { 1.0 } else { 0.6 }
    };
    let covariances: Vec<f32> =
        (0..9 * PIXELS).map(|k| covariance(k / 9, k / 3 % 3, k % 3)).collect();

    let (mut inverses, mut statuses) = (vec![0.0; 9 * PIXELS], vec![0; PIXELS]);
    Batch::new(PIXELS, 3).invert(&covariances, &mut inverses, &mut statuses)?;

    // A singular member has its own status, and disturbs no other.
    let singular: Vec<_> = (0..PIXELS).filter(|&pixel| statuses[pixel] != 0).collect();
    let change = [1.0, -1.0, 0.0];
    let distance: f32 = (0..9).map(|k| change[k / 3] * inverses[k] * change[k % 3]).sum();
    println!("singular: {singular:?}; squared distance of {change:?} at pixel 0: {distance:.3}");
    assert!(singular == [DEAD_PIXEL] && (distance - 2.0 / 0.4).abs() < 1e-5);
    Ok(())
}
