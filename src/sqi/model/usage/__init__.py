"""The farm's usage totals: what is counted, the periods that it is kept in, and the questions."""
