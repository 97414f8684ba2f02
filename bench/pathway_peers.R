# limma's tests for bench/pathway_peers.py. Usage: Rscript pathway_peers.R DIRECTORY ROTATIONS
suppressMessages(library(limma))
arguments <- commandArgs(TRUE)
set.seed(0)
for (case in list.dirs(arguments[1], recursive = FALSE)) {
  design <- as.matrix(read.table(file.path(case, "design.txt")))  # The last column is tested.
  path <- file.path(case, "values.bin")
  y <- matrix(readBin(path, "double", file.size(path) / 8), ncol = nrow(design))
  sets <- lapply(strsplit(readLines(file.path(case, "sets.txt")), " "), as.integer)
  fried <- fry(y, sets, design, sort = "none")
  seconds <- system.time(
    roasted <- mroast(y, sets, design, nrot = as.integer(arguments[2]), sort = "none")
  )[["user.self"]]
  results <- data.frame(
    fry = fried$PValue,
    fry_mixed = fried$PValue.Mixed,
    mroast = roasted$PValue,
    mroast_mixed = roasted$PValue.Mixed,
    camera = camera(y, sets, design, sort = FALSE)$PValue,
    mroast_seconds = seconds
  )
  write.csv(results, file.path(case, "limma.csv"), row.names = FALSE)
}
