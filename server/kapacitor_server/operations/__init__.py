"""Work that spans the features: departures, expiry, erasing, exports, redacting, reindexing and backups."""
