# R's softImpute. exchange.py describes the arguments and the files, and timing.py the repeats.
# The setting `dense` hands it a matrix with NA in the gaps instead of its sparse class.
if (!requireNamespace("softImpute", quietly = TRUE)) quit(status = 77)
suppressMessages(library(softImpute))

words <- commandArgs(trailingOnly = TRUE)
folder <- words[1]
settings <- lapply(gsub('^[^=]*=|"', "", words[-1]), type.convert, as.is = TRUE)
names(settings) <- sub("=.*", "", words[-1])

read_vector <- function(name) {
  path <- file.path(folder, "in", name)
  readBin(path, "double", file.size(path) / 8)[-(1:2)]
}
write_array <- function(name, value) {
  writeBin(as.double(c(length(dim(value)), dim(value), value)), file.path(folder, "out", name))
}

rows <- read_vector("rows") + 1
cols <- read_vector("cols") + 1
shape <- read_vector("shape")
if (isTRUE(as.logical(settings$dense))) {
  x <- matrix(NA_real_, shape[1], shape[2])
  x[cbind(rows, cols)] <- read_vector("values")
} else {
  x <- new("Incomplete", Matrix::sparseMatrix(rows, cols, x = read_vector("values"), dims = shape))
}
settings$dense <- NULL

seconds <- c()
repeat {
  set.seed(1)
  took <- system.time(fit <- suppressWarnings(do.call(softImpute, c(list(quote(x)), settings))))
  seconds <- c(seconds, took[["elapsed"]])
  if (length(seconds) == 7 || sum(seconds) >= as.double(Sys.getenv("BENCHMARK_SECONDS"))) break
}

dir.create(file.path(folder, "out"))
write_array("seconds", median(seconds))
write_array("left", as.matrix(fit$u) %*% diag(fit$d, length(fit$d)))
write_array("right", as.matrix(fit$v))
