"""What people type: amounts of memory, separated cells, and TOML files of tables."""
