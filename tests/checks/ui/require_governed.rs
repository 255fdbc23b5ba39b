use shani::{Error, governed, require_governed, ungoverned};

struct Fleet;

#[require_governed]
impl Fleet {
    pub fn reboot(&self) {}

    #[governed(blast_radius = "limited", skip(self))]
    #[ungoverned(reason = "harmless")]
    pub fn drain(&self) -> Result<(), Error> {
        Ok(())
    }
}

#[require_governed]
mod tools {
    /// Stands in for a framework's attribute, which offers even a private function to a model.
    use core::prelude::v1::test as tool;

    #[tool]
    fn search() {}

    pub(crate) mod nested {
        pub(crate) fn wipe() {}
    }

    pub trait Tool {
        fn call(&self);
        fn describe(&self) {}
    }

    impl Tool for super::Fleet {
        fn call(&self) {}
    }

    #[shani::require_governed]
    impl super::Fleet {
        pub fn reported_once(&self) {}
    }
}

fn main() {
    Fleet.reboot();
    tools::nested::wipe();
}
