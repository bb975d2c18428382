#pragma once

void input_twin(const void *arguments); /* InputArgs */
