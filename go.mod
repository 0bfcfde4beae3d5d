module github.com/tpool/tpool

go 1.25.0
