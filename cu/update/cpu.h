#pragma once

void update_twin(const void *args); /* UpdateArgs */
