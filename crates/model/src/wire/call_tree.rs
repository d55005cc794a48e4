//! Sampled call chains, with their common beginnings stored once.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::words;

/// The most frames in a chain. A longer chain loses its outermost ones.
const MAX_DEPTH: usize = 256;

words! {
    /// Where a function runs.
    Space "space" {
        /// In a program or a library.
        User = "user",
        /// Between the two. Such a frame has the name of a system call, and no code of its own.
        SystemCall = "system call",
        /// In the kernel.
        Kernel = "kernel",
    }
}

/// A frame of a call chain.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "(Space, String)", into = "(Space, String)")]
pub struct Function {
    /// Where it runs.
    pub space: Space,
    /// Its symbol, or its file and offset. This is untrusted text.
    pub name: String,
}

impl Function {
    /// A function by its name.
    pub fn new(space: Space, name: impl Into<String>) -> Self {
        Self { space, name: name.into() }
    }
}

impl From<(Space, String)> for Function {
    fn from((space, name): (Space, String)) -> Self {
        Self { space, name }
    }
}

impl From<Function> for (Space, String) {
    fn from(function: Function) -> Self {
        (function.space, function.name)
    }
}

/// The number of the caller's node, from 1, or 0 for none; the function's index; and the samples
/// that ended here.
type Node = (u32, u32, u32);

/// Call chains and how often each was seen.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub struct CallTree {
    functions: Vec<Function>,
    nodes: Vec<Node>,
}

#[derive(Deserialize)]
struct Unchecked {
    functions: Vec<Function>,
    nodes: Vec<Node>,
}

impl TryFrom<Unchecked> for CallTree {
    type Error = &'static str;

    fn try_from(Unchecked { functions, nodes }: Unchecked) -> Result<Self, Self::Error> {
        let mut depths = vec![0];
        for (caller, function, _) in &nodes {
            let depth = depths.get(*caller as usize).ok_or("a node comes before its caller")? + 1;
            if depth > MAX_DEPTH || *function as usize >= functions.len() {
                return Err("a node is too deep, or has no function");
            }
            depths.push(depth);
        }
        Ok(Self { functions, nodes })
    }
}

impl CallTree {
    /// How many samples it holds.
    pub fn samples(&self) -> u64 {
        self.nodes.iter().map(|node| u64::from(node.2)).sum()
    }

    /// Each distinct chain, outermost frame first, with its number of samples. None is empty.
    pub fn chains(&self) -> impl Iterator<Item = (Vec<&Function>, u32)> {
        self.nodes.iter().filter(|node| node.2 > 0).map(|last| {
            let caller = |node: &&Node| self.nodes.get((node.0 as usize).checked_sub(1)?);
            let nodes = std::iter::successors(Some(last), caller);
            let mut chain = Vec::from_iter(nodes.map(|node| &self.functions[node.1 as usize]));
            chain.reverse();
            (chain, last.2)
        })
    }
}

/// Collects one chain for each sample, outermost frame first.
impl FromIterator<Vec<Function>> for CallTree {
    fn from_iter<I: IntoIterator<Item = Vec<Function>>>(chains: I) -> Self {
        let (mut tree, mut indices, mut numbers) =
            (Self::default(), HashMap::new(), HashMap::new());
        for chain in chains.into_iter().filter(|chain| !chain.is_empty()) {
            let (excess, mut number) = (chain.len().saturating_sub(MAX_DEPTH), 0);
            for function in chain.into_iter().skip(excess) {
                let index = *indices.entry(function).or_insert_with_key(|function| {
                    tree.functions.push(function.clone());
                    tree.functions.len() as u32 - 1
                });
                number = *numbers.entry((number, index)).or_insert_with(|| {
                    tree.nodes.push((number, index, 0));
                    tree.nodes.len() as u32
                });
            }
            tree.nodes[number as usize - 1].2 += 1;
        }
        tree
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_chain_comes_back_from_json(
            names in prop::collection::vec(prop::collection::vec("[ab]", 1..5), 0..30),
        ) {
            let chain = |names: &Vec<String>| names.iter().map(|it| Function::new(Space::User, it)).collect();
            let mut chains: Vec<Vec<Function>> = names.iter().map(chain).collect();
            let json = serde_json::to_string(&CallTree::from_iter(chains.clone())).unwrap();
            let tree: CallTree = serde_json::from_str(&json).unwrap();
            let each = |(chain, samples): (Vec<&Function>, u32)| vec![Vec::from_iter(chain.into_iter().cloned()); samples as usize];
            let mut read: Vec<_> = tree.chains().flat_map(each).collect();
            read.sort();
            chains.sort();
            prop_assert_eq!(read, chains);
        }

        #[test]
        fn any_nodes_are_refused_or_give_all_their_samples(
            nodes in prop::collection::vec((0..4u32, 0..2u32, 0..9u32), 0..5),
        ) {
            let functions = vec![Function::new(Space::Kernel, "f")];
            if let Ok(tree) = CallTree::try_from(Unchecked { functions, nodes }) {
                prop_assert_eq!(tree.chains().map(|it| u64::from(it.1)).sum::<u64>(), tree.samples());
            }
        }
    }
}
