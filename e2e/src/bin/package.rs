//! `package NAME`: installs one of the packages that the tests use, and prints its folder.

fn main() {
    println!("{}", e2e::tools::package(&std::env::args().nth(1).unwrap_or_default()).display());
}
