"""What a padded batch needs: masks, pooled lengths and a value for empty windows."""
