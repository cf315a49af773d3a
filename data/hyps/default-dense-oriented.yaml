# What the default recipe changes for oriented boxes, after default-dense.yaml.
balance: 0.75
degrees: 180.0
