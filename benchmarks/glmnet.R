# Run glmnet on the problem in a folder, and print the seconds that it took. See glmnet.py, which writes that folder.
suppressMessages(library(glmnet))
arguments <- commandArgs(trailingOnly = TRUE)
folder <- arguments[1]
task <- arguments[2]
threshold <- as.numeric(arguments[3])
read <- function(name) {
  path <- file.path(folder, name)
  readBin(path, "double", file.size(path) / 8)
}

shape <- read("shape")
x <- if (file.exists(file.path(folder, "indptr"))) {
  Matrix::sparseMatrix(i = read("indices"), p = read("indptr"), x = read("data"), dims = shape, index1 = FALSE)
} else {
  matrix(read("data"), shape[1], shape[2])
}
y <- factor(read("y"))
options <- list(
  x = x, y = y, family = if (nlevels(y) == 2) "binomial" else "multinomial", lambda = read("alphas") / shape[1],
  standardize = FALSE, control = list(thresh = threshold, maxit = 1e8, fdev = 0, devmax = 1)
)
folds <- read("folds")
run <- function() if (task == "cv") do.call(cv.glmnet, c(options, list(foldid = folds))) else do.call(glmnet, options)

times <- c()
while (length(times) < 1 || (task != "fit" && length(times) < 6 && sum(times) < 6)) {
  start <- Sys.time()
  fit <- suppressWarnings(run())
  times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
}
if (task == "fit") {
  tables <- coef(fit)
  entries <- Matrix::summary(if (is.list(tables)) do.call(rbind, tables) else tables)
  writeBin(as.numeric(t(as.matrix(entries))), file.path(folder, "answer"))
}
cat(median(if (length(times) > 1) times[-1] else times)) # The first call loads code.
