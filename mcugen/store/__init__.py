"""What mcugen keeps on disk: the model file and the export folder."""
