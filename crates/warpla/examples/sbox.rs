//! How well the S-box of the cipher PRESENT resists linear and differential attacks.

use warpla::Result;
use warpla::spectral::{SBox, Transform};

pub(crate) fn main() -> Result<()> {
    let outputs = vec![0xcu8, 5, 6, 0xb, 9, 0, 0xa, 0xd, 3, 0xe, 0xf, 8, 4, 7, 1, 2];
    let sbox = SBox::new(&outputs, 4)?;
    let (nonlinearity, uniformity) = (sbox.nonlinearity()?, sbox.differential_uniformity()?);
    println!("nonlinearity {nonlinearity}, differential uniformity {uniformity}");
    println!("degrees from {} to {}", sbox.minimum_degree(), sbox.algebraic_degree());

    let lowest_bit: Vec<u8> = outputs.iter().map(|output| output & 1).collect();
    let normal_form = Transform::reed_muller().apply(&lowest_bit)?.to_vec::<u8>()?;
    let terms: Vec<_> = (0..16).filter(|&term| normal_form[term] == 1).collect();
    println!("the lowest bit is the sum of the products with the masks {terms:?}");
    assert_eq!((nonlinearity, uniformity, terms), (4, 4, vec![1, 4, 6, 8]));
    Ok(())
}
