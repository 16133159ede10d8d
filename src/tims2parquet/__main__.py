from tims2parquet.cli import main

main()
