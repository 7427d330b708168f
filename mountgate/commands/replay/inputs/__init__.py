"""Turn files, directories, charts and kustomizations into manifests, and trace lines back."""
