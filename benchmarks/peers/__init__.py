"""The peers' jobs. Their interpreter need not have jdet_ses, so all inputs come as files."""
